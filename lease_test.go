package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

func TestATransactionThatReleaseCannotRollBackReachesNobody(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		conn := r.acquire()
		r.exec(r.begin(conn), write)
		r.fake.Once(fakedb.Rollback, fakedb.Fail(errServer))
		conn.Release()
		r.Equal(2, r.id(r.db))
	})
}

func TestReleaseTriesAgainToRollBackWhereTheDataLivesInTheConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{Dialect: sqlpool.DialectSQLite, MaxOpen: 1})
		conn := r.acquire()
		r.exec(r.begin(conn), write)
		r.fake.Once(fakedb.Rollback, fakedb.Fail(errServer))
		conn.Release()
		r.Equal(1, r.id(r.db))
		r.Contains(r.fake.Conn(1).Log(fakedb.Exec), "exec ROLLBACK")
	})
}

func TestReleaseSendsNoRollbackWhileRowsAreOpen(t *testing.T) {
	for dialect, next := range map[sqlpool.Dialect]int{sqlpool.DialectGeneric: 1, sqlpool.DialectPostgres: 2} {
		simulate(t, func(r *rig) {
			r.open(sqlpool.Config{Dialect: dialect, MaxOpen: 1})
			conn := r.acquire()
			unclosed := func() int { return r.fake.Count(fakedb.Query) - r.fake.Count(fakedb.RowsClose) }
			before := unclosed()
			r.fake.On(fakedb.Rollback, func(context.Context, fakedb.Call) error {
				assert.Equal(r.t, before, unclosed(), "open rows")
				return nil
			})
			stmt := r.prepare(conn, list)
			r.exec(r.begin(conn), write)
			rows, err := stmt.Query()
			r.NoError(err)
			conn.Release()
			r.Equal(next, r.id(r.db))
			r.False(r.fake.Conn(next).InTx())
			r.False(rows.Next())
			r.ErrorIs(rows.Err(), sql.ErrConnDone)
		})
	}
}

// inRealTime is for cases in which a mutex of database/sql stays locked, which would stop a simulated clock.
// It checks that every connection is closed in the end.
func inRealTime(t *testing.T, test func(*fakedb.DB, *sqlpool.Pool)) *fakedb.DB {
	fake := fakedb.New(fakedb.Options{})
	pool, err := sqlpool.New(fake, sqlpool.Config{CheckTimeout: 50 * ms, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	test(fake, pool)
	require.NoError(t, pool.Shutdown(t.Context()))
	require.Eventually(t, func() bool { return fake.Counts().Live == 0 }, time.Minute, ms)
	return fake
}

func TestDoReleasesAfterAPanicOfTheDriver(t *testing.T) {
	ctx := context.Background()
	inTx := func(end func(*sql.Tx) error) func(*sqlpool.Conn) error {
		return func(conn *sqlpool.Conn) error {
			tx, err := conn.BeginTx(ctx, nil)
			require.NoError(t, err)
			return end(tx)
		}
	}
	for op, use := range map[fakedb.Op]func(*sqlpool.Conn) error{
		fakedb.Ping:      func(conn *sqlpool.Conn) error { return conn.PingContext(ctx) },
		fakedb.Commit:    inTx((*sql.Tx).Commit),
		fakedb.Rollback:  inTx((*sql.Tx).Rollback),
		fakedb.RowsClose: func(conn *sqlpool.Conn) error { return conn.QueryRowContext(ctx, list).Scan() },
	} {
		t.Run(string(op), func(t *testing.T) {
			inRealTime(t, func(fake *fakedb.DB, pool *sqlpool.Pool) {
				fake.Once(op, fakedb.Panic("oops"))
				require.PanicsWithValue(t, "oops", func() { _ = pool.Do(ctx, use) })
			})
		})
	}
}

func TestAPanicInTheRollbackOfReleaseClosesTheConnection(t *testing.T) {
	inRealTime(t, func(fake *fakedb.DB, pool *sqlpool.Pool) {
		fake.Once(fakedb.Rollback, fakedb.Panic("oops"))
		require.NoError(t, pool.Do(t.Context(), func(conn *sqlpool.Conn) error { return errOf(conn.BeginTx(context.Background(), nil)) }))
		require.Zero(t, pool.Stats().Idle)
	})
}

func TestReleaseEndsATransactionThatCancelledRowsWaitFor(t *testing.T) {
	inRealTime(t, func(fake *fakedb.DB, pool *sqlpool.Pool) {
		conn, err := pool.Acquire(t.Context())
		require.NoError(t, err)
		defer conn.Release()
		require.NoError(t, errOf(conn.BeginTx(context.Background(), nil)))
		ctx, cancel := context.WithCancel(t.Context())
		require.NoError(t, conn.QueryRowContext(ctx, list).Err())
		closing := make(chan struct{})
		fake.Once(fakedb.RowsClose, func(context.Context, fakedb.Call) error { close(closing); return driver.ErrBadConn })
		cancel()
		<-closing
	})
}

func TestReleaseFreesACallThatWaitsForTheBorrowersTransaction(t *testing.T) {
	fake := inRealTime(t, func(fake *fakedb.DB, pool *sqlpool.Pool) {
		conn, err := pool.Acquire(t.Context())
		require.NoError(t, err)
		_, err = conn.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		fake.KillAll()
		pinged := make(chan error)
		go func() { pinged <- conn.PingContext(t.Context()) }()
		require.Eventually(t, func() bool { return len(fake.Conns()[0].Log(fakedb.Ping)) > 0 }, time.Minute, ms)

		conn.Release()
		require.ErrorIs(t, <-pinged, driver.ErrBadConn)
	})
	require.Eventually(t, func() bool { return fake.Verify() == nil }, time.Minute, ms)
}
