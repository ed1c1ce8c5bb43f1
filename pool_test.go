package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

func TestNothingIsDialledUntilFirstUse(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.NoError(r.pool.Warm(r.ctx))
		sleep(time.Hour)
		r.Zero(r.counts().Dials)
	})
}

func TestCallsInTurnShareOneConnection(t *testing.T) {
	simulateEach(t, bothKinds, func(r *rig, dialect sqlpool.Dialect) {
		r.open(sqlpool.Config{Dialect: dialect})
		for range 10 {
			r.Equal(1, r.id(r.db))
			conn := r.acquire()
			r.Equal(1, r.id(conn))
			conn.Release()
		}
		r.Equal(1, r.counts().Dials)
		r.Same(r.db, r.pool.DB())
	})
}

func TestIdleConnectionsAreReusedNewestFirst(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		conns := r.acquireN(3)
		for _, i := range []int{1, 2, 0} {
			conns[i].Release()
			sleep(ms)
		}
		r.Equal([]int{1, 3, 2}, []int{r.id(r.acquire()), r.id(r.acquire()), r.id(r.acquire())})
	})
}

func TestMaxOpenBoundsConnections(t *testing.T) {
	type limit struct{ maxOpen, peak, reported int }
	simulateEach(t, map[string]limit{"default": {0, 25, 25}, "set": {3, 3, 3}, "none": {-1, 100, 0}}, func(r *rig, l limit) {
		r.open(sqlpool.Config{MaxOpen: l.maxOpen})
		r.fake.On(fakedb.Exec, fakedb.Delay(10*ms))
		r.Zero(together(100, 0, func(int) error { return errOf(r.db.Exec(write)) }))
		r.Equal(l.peak, r.counts().Peak)
		r.Equal(l.peak, r.counts().Dials)
		r.Equal(l.reported, r.stats().MaxOpenConnections)
	})
}

func TestAClosingConnectionKeepsItsSlot(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		r.fake.Once(fakedb.Close, fakedb.Delay(200*ms))
		r.acquire().Discard()
		r.Equal(200*ms, timed(func() { r.acquire() }))
		r.Equal(1, r.counts().Peak)
	})
}

func TestAHangingDriverCloseLosesItsSlotAfterCheckTimeout(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1, CheckTimeout: 300 * ms})
		r.fake.Once(fakedb.Close, r.hang())
		r.Zero(timed(r.acquire().Discard))
		r.Equal(300*ms, timed(func() { r.acquire() }))
	})
}

func TestAPanicInTheDriversCloseFreesTheSlot(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		r.fake.Once(fakedb.Close, fakedb.Panic("in Close"))
		r.acquire().Discard()
		r.Zero(timed(func() { r.Equal(2, r.id(r.db)) }))
	})
}

func TestMaxIdleBoundsWhatIsKept(t *testing.T) {
	type limit struct{ maxIdle, kept int }
	simulateEach(t, map[string]limit{"default": {0, 5}, "set": {2, 2}, "none": {-1, 0}, "clamped": {9, 5}}, func(r *rig, l limit) {
		r.open(sqlpool.Config{MaxOpen: 5, MaxIdle: l.maxIdle})
		r.fill(5)
		r.Equal(l.kept, r.counts().Live)
		r.Equal(l.kept, r.stats().Idle)
		r.EqualValues(5-l.kept, r.stats().MaxIdleClosed)
	})
}

func TestAReleaseServesAWaiterEvenIfNoneMayIdle(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1, MaxIdle: -1})
		held := r.acquire()
		next := r.request(r.ctx)
		held.Release()
		r.NoError(next.wait())
		r.Equal(1, r.id(next.conn))
	})
}

func TestRaisingMaxOpenServesWaitersAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		r.requestN(6)
		r.pool.SetMaxOpenConns(3)
		r.Equal(3, r.stats().InUse)
		r.pool.SetMaxOpenConns(0)
		r.Equal(6, r.stats().InUse)
		r.Zero(r.stats().MaxOpenConnections)
	})
}

func TestLoweringMaxOpenClosesIdleNowAndBusyOnRelease(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 5})
		conns := r.acquireN(5)
		releaseAll(conns[3:])
		r.pool.SetMaxOpenConns(1)
		r.Equal(3, r.counts().Live)

		next := r.request(r.ctx)
		releaseAll(conns[:2])
		r.False(next.ended(), "served above the limit")
		r.Equal(1, r.counts().Live)
		r.exec(conns[2], write)
		conns[2].Release()
		r.NoError(next.wait())
		r.Equal(3, r.id(next.conn))
	})
}

func TestSetMaxIdleConnsActsAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.fill(20)
		r.pool.SetMaxIdleConns(2)
		r.Equal(2, r.counts().Live)
		r.Equal(20, r.id(r.db), "the most recently used stay")
		r.pool.SetMaxIdleConns(0)
		r.Zero(r.counts().Live)
		r.pool.SetMaxIdleConns(4)
		r.fill(6)
		r.Equal(4, r.counts().Live)
	})
}

func TestTheTimerSettersReachOpenConnections(t *testing.T) {
	type setter = func(*sqlpool.Pool, time.Duration)
	simulateEach(t, map[string]setter{
		"lifetime": (*sqlpool.Pool).SetConnMaxLifetime, "idle time": (*sqlpool.Pool).SetConnMaxIdleTime,
	}, func(r *rig, set setter) {
		r.open(sqlpool.Config{})
		r.fill(2)
		sleep(time.Minute)
		set(r.pool, 100*ms)
		r.Zero(r.counts().Live, "already past the new value")

		r.fill(2)
		sleep(150 * ms)
		r.Zero(r.counts().Live, "the patrol keeps up with a short value")

		r.fill(2)
		set(r.pool, 0)
		sleep(time.Minute)
		r.Equal(2, r.counts().Live)
	})
}

func TestStatsDescribeRealConnections(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 3, MaxWaiters: 2})
		conns := r.acquireN(3)
		late, served := r.request(r.within(time.Second)), r.request(r.ctx)
		r.ErrorIs(r.db.Ping(), sqlpool.ErrTooManyWaiters)
		r.Equal(2, r.stats().Waiting)
		r.Error(late.wait())
		sleep(time.Second)
		conns[0].Release()
		r.NoError(served.wait())
		conns[1].Release()
		conns[2].Discard()

		s := r.stats()
		r.Equal(sql.DBStats{
			MaxOpenConnections: 3, OpenConnections: 2, InUse: 1, Idle: 1, WaitCount: 2, WaitDuration: 3 * time.Second,
		}, s.DBStats)
		r.Equal([]int64{4, 1, 1, 3, 0}, []int64{s.Acquires, s.Timeouts, s.Rejected, s.Dials, s.DialFailures})
		r.Equal(sqlpool.ClosedStats{Discarded: 1}, s.Closed)
	})
}

func TestAWaitForADialIsNotCountedAsAWait(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fake.On(fakedb.Connect, fakedb.Delay(time.Second))
		r.open(sqlpool.Config{MaxOpen: 2})
		jobs := r.requestN(2)
		r.Equal(2, r.stats().Dialing)
		r.Equal(2, r.stats().Waiting)
		r.NoError(jobs[1].wait())
		r.Zero(r.stats().WaitCount)
		r.Zero(r.stats().WaitDuration)
	})
}

// closers are the ways to close a pool that has no borrowers.
var closers = map[string]func(*sqlpool.Pool) error{
	"Close":    (*sqlpool.Pool).Close,
	"DB.Close": func(p *sqlpool.Pool) error { return p.DB().Close() },
	"Shutdown": func(p *sqlpool.Pool) error { return p.Shutdown(context.Background()) },
}

type closingConnector struct {
	*fakedb.DB
	closes      int
	liveAtClose int
}

func (c *closingConnector) Close() error {
	c.closes++
	c.liveAtClose = c.Counts().Live
	return errServer
}

func TestClosingClosesConnectionsThenTheConnectorOnce(t *testing.T) {
	simulateEach(t, closers, func(r *rig, closePool func(*sqlpool.Pool) error) {
		connector := &closingConnector{DB: r.fake}
		r.adopt(sqlpool.New(connector, sqlpool.Config{}))
		r.fill(3)
		r.exec(r.db, write)
		r.fake.On(fakedb.Close, fakedb.Delay(10*ms))

		r.ErrorIs(closePool(r.pool), errServer)
		r.Zero(connector.liveAtClose)
		for _, again := range closers {
			r.NoError(again(r.pool))
		}
		r.Equal(1, connector.closes)
		r.ErrorIs(errOf(r.pool.Acquire(r.ctx)), sqlpool.ErrClosed)
		r.ErrorIs(r.pool.Warm(r.ctx), sqlpool.ErrClosed)
		r.ErrorContains(r.db.Ping(), "closed")
		r.EqualValues(3, r.stats().Closed.PoolClosed)
	})
}

func TestClosingReportsTheDriversError(t *testing.T) {
	simulateEach(t, closers, func(r *rig, closePool func(*sqlpool.Pool) error) {
		r.open(sqlpool.Config{})
		r.fill(2)
		r.fake.Once(fakedb.Close, fakedb.Fail(errServer))
		r.ErrorIs(closePool(r.pool), errServer)
	})
}

func TestAHangingDriverDelaysClosingByCheckTimeout(t *testing.T) {
	simulateEach(t, closers, func(r *rig, closePool func(*sqlpool.Pool) error) {
		r.open(sqlpool.Config{})
		r.fill(5)
		r.fake.On(fakedb.Close, r.hang())
		r.Equal(time.Second, timed(func() { r.NoError(closePool(r.pool)) }))
	})
}

func TestCloseFailsWaitersAndLetsBorrowersFinish(t *testing.T) {
	simulateEach(t, bothKinds, func(r *rig, dialect sqlpool.Dialect) {
		r.open(sqlpool.Config{MaxOpen: 3, Dialect: dialect})
		unused, inTx, tx := r.acquire(), r.acquire(), r.begin(r.db)
		r.begin(inTx)
		direct, viaDB := r.request(r.ctx), background(r.db.Ping)

		r.Zero(timed(func() { r.NoError(r.pool.Close()) }))
		r.ErrorIs(direct.wait(), sqlpool.ErrClosed)
		r.ErrorIs(viaDB.wait(), sqlpool.ErrClosed)
		r.Equal(3, r.counts().Live)

		r.exec(tx, write)
		r.NoError(tx.Commit())
		inTx.Release()
		r.False(r.fake.Conn(2).InTx())
		r.exec(unused, write)
		unused.Release()
		r.Zero(r.counts().Live)
	})
}

func TestADialThatEndsAfterCloseIsClosed(t *testing.T) {
	simulateEach(t, map[string]time.Duration{"just after": 10 * ms, "long after": time.Minute}, func(r *rig, takes time.Duration) {
		r.fake.On(fakedb.Connect, fakedb.Deaf(fakedb.Delay(takes)))
		r.open(sqlpool.Config{InitSQL: []string{write}})
		caller := r.request(r.ctx)
		r.Less(timed(func() { r.NoError(r.pool.Close()) }), time.Second)
		r.ErrorIs(caller.wait(), sqlpool.ErrClosed)
		sleep(takes)
		r.Equal(1, r.counts().Closes)
	})
}

func TestCloseCancelsADialWithoutAWarning(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fake.On(fakedb.Connect, fakedb.Stall(nil))
		r.open(sqlpool.Config{MinIdle: 1})
		r.Zero(timed(func() { r.NoError(r.pool.Close()) }))
		r.Zero(r.stats().Dialing)
		r.Zero(r.stats().DialFailures)
		r.Empty(r.logs.with(""))
	})
}

func TestShutdownRefusesNewWorkAndWaitsForTransactions(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.fill(3)
		stmt := r.prepare(r.db, write)
		tx := r.begin(r.db)
		r.exec(r.db, write) // leaves the DB a handle to reuse
		shutdown := background(func() error { return r.pool.Shutdown(r.ctx) })

		r.Equal(1, r.counts().Live)
		r.ErrorIs(errOf(r.db.Exec(write)), sqlpool.ErrClosed)
		r.ErrorIs(errOf(r.pool.Acquire(r.ctx)), sqlpool.ErrClosed)
		sleep(time.Minute)
		r.False(shutdown.ended())

		r.NoError(errOf(tx.Stmt(stmt).Exec()))
		r.NoError(tx.Commit())
		r.NoError(shutdown.wait())
		r.Zero(r.fake.Counts().Live)
	})
}

func TestShutdownReportsWhatIsLeftAtItsDeadline(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		held := r.acquireN(2)
		err := r.pool.Shutdown(r.within(5 * time.Second))
		r.ErrorIs(err, context.DeadlineExceeded)
		r.ErrorContains(err, "2 in use")
		r.ErrorContains(err, "held longest: 5s, 5s")
		r.ErrorContains(r.db.Ping(), "database is closed")

		r.exec(held[0], write)
		releaseAll(held)
		r.Zero(r.counts().Live)
	})
}

func TestCloseDoesNotWaitForAShutdownInProgress(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		held := r.acquire()
		shutdown := background(func() error { return r.pool.Shutdown(r.ctx) })
		r.Zero(timed(func() { r.NoError(r.pool.Close()) }))
		r.False(shutdown.ended())
		held.Release()
		r.NoError(shutdown.wait())
	})
}

func TestNoDriverCallOrHookRunsUnderThePoolsMutex(t *testing.T) {
	simulate(t, func(r *rig) {
		// A setter takes that mutex and, unlike Stats, no lock of database/sql's.
		var reenter fakedb.Hook = func(context.Context, fakedb.Call) error { r.pool.SetMaxIdleConns(5); return nil }
		r.openServer(sqlpool.Config{OnConnect: func(ctx context.Context, _ *sqlpool.Conn) error { return reenter(ctx, fakedb.Call{}) }})
		ops := []fakedb.Op{fakedb.Connect, fakedb.Ping, fakedb.Reset, fakedb.Prepare, fakedb.StmtClose, fakedb.Rollback, fakedb.Close}
		for _, op := range ops {
			r.fake.On(op, reenter)
		}
		r.NoError(r.prepare(r.db, write).Close())
		sleep(2 * time.Second)
		conn := r.acquire()
		r.begin(conn)
		conn.Release()
		r.ErrorIs(r.acquire().Raw(func(any) error { return driver.ErrBadConn }), driver.ErrBadConn)
		r.acquire().Discard()
		sleep(time.Second)
		for _, op := range ops {
			r.Positive(r.fake.Count(op), op)
		}
	})
}

func TestAPanickingObserverCostsNoConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		fail := func(time.Duration) { panic("broken exporter") }
		r.pool.Observe(sqlpool.Observer{Wait: fail, Hold: fail, Dial: fail})
		r.Equal([]int{1, 1}, []int{r.id(r.db), r.id(r.db)})
		r.Len(r.logs.with("broken exporter"), 1)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// Not simulated: the logger may have to wait for a mutex of database/sql.
func TestALoggerMayReadStats(t *testing.T) {
	fake := fakedb.New(fakedb.Options{})
	var pool *sqlpool.Pool
	seen := make(chan sqlpool.Stats, 1)
	pool, err := sqlpool.New(fake, sqlpool.Config{Logger: slog.New(slog.NewTextHandler(writerFunc(func(p []byte) (int, error) {
		seen <- pool.Stats()
		return len(p), nil
	}), nil))})
	require.NoError(t, err)
	defer pool.Close()
	stmt, err := pool.DB().Prepare(write)
	require.NoError(t, err)
	fake.On(fakedb.StmtClose, fakedb.Fail(driver.ErrBadConn))

	require.NoError(t, stmt.Close())
	require.EqualValues(t, 1, (<-seen).Closed.ResetFailed)
}
