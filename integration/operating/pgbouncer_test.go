package operating

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/proxy"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestACancelThroughPgBouncerEndsOnlyItsOwnStatement(t *testing.T) {
	const blocked = "SELECT pg_advisory_xact_lock(1)"
	eachBouncer(t, func(t *testing.T, r route) {
		j, watcher := newJournal(t, r.backends...), r.backends[0].Open(t)
		blocker, err := watcher.Begin()
		require.NoError(t, err)
		defer blocker.Rollback()
		require.NoError(t, errOf(blocker.Exec(blocked)))
		waits := func() bool {
			return scan[bool](t, watcher.QueryRow(
				"SELECT COUNT(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"))
		}

		pool := r.open(t, sqlpool.Config{MaxOpen: 6})
		l := startLoad(t, 4, j.recordOn(pool))
		for range 5 {
			abandon(t, hold(t, pool, 1)[0], blocked, waits)
			await(t, "the server has stopped", func() bool { return !waits() })
			l.serve(20)
		}
		j.requireTotal(t, l.stop())
	})
}

func TestBehindPgBouncerOnlyATransactionsOwnSettingsAreSafe(t *testing.T) {
	eachBouncer(t, func(t *testing.T, r route) {
		var log logBook
		// One call at a time, so PgBouncer opens a single server connection.
		pool, neighbour := r.open(t, sqlpool.Config{Logger: log.logger()}), r.open(t, sqlpool.Config{}).DB()
		commit := func(statement string) string {
			tx, err := pool.DB().Begin()
			require.NoError(t, err)
			require.NoError(t, errOf(tx.Exec(statement)))
			require.NoError(t, tx.Commit())
			return scan[string](t, neighbour.QueryRow("SHOW work_mem"))
		}
		require.Equal(t, "4MB", commit("SET LOCAL work_mem = '1MB'"))
		require.Zero(t, log.count("TransactionPooling"))
		require.Equal(t, "1MB", commit("SET work_mem = '1MB'"))
		require.Equal(t, 1, log.count("TransactionPooling"))
	})
}

func TestThePoolOutlivesARestartBehindPgBouncer(t *testing.T) {
	s := server.New(t, server.Postgres, server.Options{})
	r := direct(s.Database())
	r.front = r.front.Via(proxy.PgBouncer(t, s, map[string]string{"default_pool_size": "3", "server_login_retry": "1"}))
	r.params, r.pooled = []string{bouncerClients[0].param}, true
	j, pool := newJournal(t, r.backends...), r.open(t, sqlpool.Config{MaxOpen: 6})
	record, failures := forgiving(j.recordOn(pool))
	l := startLoad(t, 12, record)
	l.serve(100)

	require.NoError(t, s.Restart())
	before := j.countOn(t, 0)
	await(t, "writes arrive again", func() bool { return j.countOn(t, 0) > before+100 })
	served, failed := l.stop(), int(failures.Load())
	require.InDelta(t, served, j.countOn(t, 0), float64(failed))
	t.Logf("%d of %d requests failed", failed, served)

	after := j.countOn(t, 0)
	l = startLoad(t, 12, func(n int) error { return j.recordOn(pool)(served + n) })
	l.serve(100)
	j.requireTotal(t, after+l.stop())
}
