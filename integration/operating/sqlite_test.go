package operating

import (
	"database/sql"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/sqlpool/sqlpool"
)

// inMemory runs f on a :memory: database, and then checks that it still has its one row and its PRAGMA.
func inMemory(t *testing.T, f func(*testing.T, *sqlpool.Pool)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		pool, err := sqlpool.Open("sqlite", ":memory:", sqlpool.Config{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		defer func() { require.NoError(t, pool.Close()) }()
		db := pool.DB()
		run(t, db, "PRAGMA foreign_keys = ON", "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
		f(t, pool)
		require.Equal(t, 1, scan[int](t, db.QueryRow("SELECT COUNT(*) FROM t")))
		require.Equal(t, 1, scan[int](t, db.QueryRow("PRAGMA foreign_keys")))
		require.EqualValues(t, 1, pool.Stats().Dials)
	})
}

func TestSQLiteInMemorySurvivesAnyIdleTime(t *testing.T) {
	inMemory(t, func(t *testing.T, pool *sqlpool.Pool) {
		// Whole multiples of CheckInterval make a call meet the patrol's ping.
		for _, idle := range []time.Duration{30 * time.Second, 30 * time.Second, 2 * time.Second, time.Hour, 12 * time.Hour} {
			time.Sleep(idle)
			run(t, pool.DB(), "UPDATE t SET n = n + 1")
		}
	})
}

func TestSQLiteInMemorySurvivesSuspend(t *testing.T) {
	inMemory(t, func(t *testing.T, pool *sqlpool.Pool) {
		require.NoError(t, pool.Suspend(t.Context()))
		time.Sleep(time.Hour)
		pool.Resume()
	})
}

func TestSQLiteRollsBackWhatALeaseLeavesOpen(t *testing.T) {
	for _, begin := range []string{"BEGIN", "begin immediate", "SAVEPOINT a"} {
		script := begin + "; INSERT INTO t VALUES (2)"
		t.Run(begin+"/Acquire", func(t *testing.T) {
			inMemory(t, func(t *testing.T, pool *sqlpool.Pool) {
				require.NoError(t, pool.Do(t.Context(), func(conn *sqlpool.Conn) error { return errOf(conn.ExecContext(t.Context(), script)) }))
			})
		})
		t.Run(begin+"/sql.Conn", func(t *testing.T) {
			inMemory(t, func(t *testing.T, pool *sqlpool.Pool) {
				conn, err := pool.DB().Conn(t.Context())
				require.NoError(t, err)
				require.NoError(t, errOf(conn.ExecContext(t.Context(), script)))
				require.NoError(t, conn.Close())
			})
		})
	}
	t.Run("Tx", func(t *testing.T) {
		inMemory(t, func(t *testing.T, pool *sqlpool.Pool) {
			conn := hold(t, pool, 1)[0]
			tx, err := conn.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			require.NoError(t, errOf(tx.Exec("INSERT INTO t VALUES (2)")))
			conn.Release()
			require.ErrorIs(t, tx.Commit(), sql.ErrTxDone)
		})
	})
}
