package operating

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/relay"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestRecycleUnderLoadFailsNoRequest(t *testing.T) {
	const size, rounds = 4, 5
	eachRoute(t, func(t *testing.T, r route) {
		j, pool := newJournal(t, r.backends...), r.open(t, sqlpool.Config{MaxOpen: size})
		l := startLoad(t, 12, j.recordOn(pool))
		for round := range int64(rounds) {
			await(t, "the pool is full of new connections", func() bool {
				s := pool.Stats()
				return s.Closed.Recycled == round*size && s.OpenConnections == size
			})
			l.serve(50)
			pool.Recycle()
		}
		served := l.stop()
		j.requireTotal(t, served)
		await(t, "all are replaced", func() bool { return pool.Stats().Closed == sqlpool.ClosedStats{Recycled: rounds * size} })
		t.Logf("%d requests", served)
	})
}

func TestAPlannedSwitchoverLosesNoRequest(t *testing.T) {
	const callers = 16
	eachOwnServer(t, []server.Kind{server.MariaDB, server.MySQL, server.Postgres}, nil, func(t *testing.T, successor *server.Server) {
		databases := []server.Database{server.Shared(t, successor.Kind()).Database(), successor.Database()}
		j, link := newJournal(t, databases...), relay.New(t, databases[0].Addr)
		t.Cleanup(func() { run(t, j.backends[0], "DROP TABLE journal") })
		pool := openPool(t, databases[0].Via(link.Addr()), sqlpool.Config{MaxOpen: 5, MinIdle: 2})
		l := startLoad(t, callers, j.recordOn(pool))
		l.serve(100)

		for _, from := range []int{0, 1, 0} {
			require.NoError(t, pool.Suspend(t.Context()))
			last, before := j.countOn(t, from), j.countOn(t, 1-from)
			await(t, "every caller is held", func() bool { return pool.Stats().Waiting == callers && link.Open() == 0 })
			link.PointAt(databases[1-from].Addr)
			pool.Resume()
			l.serve(100)
			require.Equal(t, last, j.countOn(t, from), "writes to the old server after Suspend returned")
			require.GreaterOrEqual(t, j.countOn(t, 1-from), before+100)
		}
		served := l.stop()
		j.requireTotal(t, served)
		t.Logf("%d requests", served)
	})
}
