package sqlpool_test

import (
	"context"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

// borrowers are the two ways to run one statement on a borrowed connection.
var borrowers = map[string]func(context.Context, *sqlpool.Pool) error{
	"DB": func(ctx context.Context, p *sqlpool.Pool) error { return errOf(p.DB().ExecContext(ctx, write)) },
	"Do": func(ctx context.Context, p *sqlpool.Pool) error {
		return p.Do(ctx, func(conn *sqlpool.Conn) error { return errOf(conn.ExecContext(ctx, write)) })
	},
}

type borrower = func(context.Context, *sqlpool.Pool) error

func TestEveryReuseCallsTheDriversResetAndNothingElse(t *testing.T) {
	simulateEach(t, borrowers, func(r *rig, use borrower) {
		r.open(sqlpool.Config{})
		for range 3 {
			r.NoError(use(r.ctx, r.pool))
		}
		const exec = "exec " + write
		r.Equal([]string{exec, "reset", exec, "reset", exec}, r.fake.Conn(1).Log(fakedb.Exec, fakedb.Reset, fakedb.Ping, fakedb.Query))
		r.Zero(r.stats().Resets)
	})
}

func TestAConnectionThatFailsTheDriversResetIsReplacedUnseen(t *testing.T) {
	simulateEach(t, borrowers, func(r *rig, use borrower) {
		r.open(sqlpool.Config{})
		r.NoError(use(r.ctx, r.pool))
		r.fake.On(fakedb.Reset, fakedb.Fail(errServer)) // even a driver that refuses all reuse gets its work done
		r.NoError(use(r.ctx, r.pool))
		r.NoError(use(r.ctx, r.pool))
		r.EqualValues(2, r.stats().Closed.Broken)
	})
}

func TestADriverResetThatHangsAfterAPauseIsBounded(t *testing.T) {
	simulateOn(t, fakedb.Options{NoPing: true}, func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.fill(1)
		sleep(2 * time.Second)
		r.fake.Once(fakedb.Reset, fakedb.Stall(nil))
		r.Equal(time.Second, timed(func() { r.Equal(2, r.id(r.db)) }))
	})
}

func TestAnInvalidConnectionIsClosedOnRelease(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		conn := r.sqlConn(r.db)
		r.fake.KillAll()
		r.NoError(conn.Raw(func(raw any) error {
			r.Error(sqlpool.DriverConn(raw).(driver.Pinger).Ping(r.ctx))
			return nil
		}))
		r.NoError(conn.Close())
		r.Zero(r.counts().Live)
	})
}

func TestAConnectionIdleLongerThanCheckAfterIsPingedFirst(t *testing.T) {
	type pause struct {
		checkAfter, idle time.Duration
		pings            int
	}
	simulateEach(t, map[string]pause{
		"within the default": {0, time.Second, 0},
		"past the default":   {0, time.Second + 1, 1},
		"within its own":     {5 * time.Second, 4 * time.Second, 0},
		"off":                {off, 20 * time.Second, 0},
	}, func(r *rig, p pause) {
		r.open(sqlpool.Config{CheckAfter: p.checkAfter})
		r.fill(3)
		r.exec(r.db, write)
		sleep(p.idle)
		r.Equal(3, r.id(r.db))
		r.Equal(p.pings, r.fake.Count(fakedb.Ping))
		r.Equal(3, r.counts().Dials)
	})
}

func TestACallersCancelDuringAPingDoesNotCostTheConnection(t *testing.T) {
	simulateOn(t, fakedb.LikeMySQL(), func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.fill(1)
		sleep(2 * time.Second)
		r.fake.On(fakedb.Ping, fakedb.Delay(100*ms))
		caller := r.request(r.within(10 * ms))
		r.Equal(1, r.stats().Checking)
		r.Equal(1, r.stats().OpenConnections)
		r.ErrorIs(caller.wait(), context.DeadlineExceeded)
		r.Equal(1, r.id(r.db))
		r.Equal(1, r.counts().Dials)
	})
}

func TestAWaiterTakesAReleaseThatBeatsItsPing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		held := r.acquire()
		r.fill(1)
		sleep(2 * time.Second)
		r.fake.On(fakedb.Ping, fakedb.Delay(100*ms))
		next := r.request(r.ctx)
		held.Release()
		r.NoError(next.wait())
		r.Zero(next.took)
	})
}

func TestKilledConnectionsAreAllReplacedUnseen(t *testing.T) {
	simulateEach(t, map[string]time.Duration{"just used": 0, "after a pause": 5 * time.Second}, func(r *rig, pause time.Duration) {
		r.openServer(sqlpool.Config{})
		r.fill(10)
		r.fake.KillAll()
		sleep(pause)
		r.Zero(timed(func() { r.Equal(11, r.id(r.db)) }))
		r.Equal(1, r.counts().Live)
		closed := r.stats().Closed
		r.EqualValues(10, closed.Broken+closed.CheckFailed)
	})
}

func TestSilentConnectionsCostACallerOneCheckTimeout(t *testing.T) {
	simulateEach(t, bothKinds, func(r *rig, dialect sqlpool.Dialect) {
		r.open(sqlpool.Config{MaxOpen: 10, Dialect: dialect})
		r.fill(10)
		r.fake.SilenceAll()
		sleep(5 * time.Second)
		r.LessOrEqual(timed(func() { r.Equal(11, r.id(r.db)) }), 1250*ms) // the first ping is overdue at 250 ms
		sleep(time.Second)
		r.EqualValues(10, r.stats().Closed.CheckFailed)
		r.Len(r.logs.with("failed its check"), 1)
	})
}

func TestASlowPingIsOvertakenByADial(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.fill(1)
		r.fake.SilenceAll()
		sleep(5 * time.Second)
		r.Equal(250*ms, timed(func() { r.Equal(2, r.id(r.db)) }))
	})
}

func TestAPingThatHangsOrPanicsCostsOnlyItsConnection(t *testing.T) {
	simulateEach(t, map[string]func(*rig) fakedb.Hook{
		"hangs":  (*rig).hang,
		"panics": func(*rig) fakedb.Hook { return fakedb.Panic("in Ping") },
	}, func(r *rig, hook func(*rig) fakedb.Hook) {
		r.open(sqlpool.Config{MaxOpen: 1})
		r.fill(1)
		sleep(5 * time.Second)
		r.fake.Once(fakedb.Ping, hook(r))
		r.LessOrEqual(timed(func() { r.Equal(2, r.id(r.db)) }), 1100*ms)
		r.EqualValues(1, r.stats().Closed.CheckFailed)
	})
}

func TestAnUnexplainedDeathMakesEveryOtherConnectionProveItself(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{})
		held := r.acquire()
		r.fill(4)
		r.fake.Conn(5).Kill()
		r.exec(r.db, write)
		r.Equal(3, r.stats().Idle)
		r.Equal(3, r.fake.Count(fakedb.Ping))

		held.Release()
		r.Equal(4, r.stats().Idle)
		r.Len(r.fake.Conn(1).Log(fakedb.Ping), 1, "one that was busy is checked when it comes back")
		r.fill(4)
		r.Equal(4, r.fake.Count(fakedb.Ping), "once each")
		r.Equal(sqlpool.ClosedStats{Broken: 1}, r.stats().Closed)
	})
}

func TestAnExplainedDeathRaisesNoSuspicion(t *testing.T) {
	type death struct {
		cause  func(*rig)
		closed sqlpool.ClosedStats
	}
	badConn := func(any) error { return driver.ErrBadConn }
	canceled, discarded := sqlpool.ClosedStats{Canceled: 1}, sqlpool.ClosedStats{Discarded: 1}
	for name, d := range map[string]death{
		"cancel on the DB": {func(r *rig) { r.Error(borrowers["DB"](r.within(ms), r.pool)) }, canceled},
		"cancel on a Conn": {func(r *rig) { r.Error(borrowers["Do"](r.within(ms), r.pool)) }, canceled},
		"cancel in a Tx": {func(r *rig) {
			tx := r.begin(r.db)
			r.Error(errOf(tx.ExecContext(r.within(ms), write)))
			r.Error(tx.Rollback())
		}, canceled},
		"cancel during rows": {func(r *rig) {
			r.NoError(errOf(r.db.QueryContext(r.within(ms), list)))
			sleep(ms)
		}, canceled},
		"Discard":         {func(r *rig) { r.acquire().Discard() }, discarded},
		"sql.Conn.Raw":    {func(r *rig) { r.Error(r.sqlConn(r.db).Raw(badConn)) }, discarded},
		"Conn.Raw":        {func(r *rig) { r.Error(r.pool.Do(r.ctx, func(c *sqlpool.Conn) error { return c.Raw(badConn) })) }, discarded},
		"a panic in Raw":  {func(r *rig) { r.Panics(func() { _ = r.sqlConn(r.db).Raw(func(any) error { panic("oops") }) }) }, discarded},
		"a driver panics": {func(r *rig) { r.fake.Once(fakedb.Exec, fakedb.Panic("oops")); r.Panics(func() { r.exec(r.db, write) }) }, discarded},
	} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, fakedb.LikeMySQL(), func(r *rig) {
				r.openServer(sqlpool.Config{})
				r.fill(3)
				r.fake.On(fakedb.Exec, fakedb.ForQuery(write, fakedb.Stall(nil)))
				d.cause(r)
				r.Equal(d.closed, r.stats().Closed)
				r.Equal(2, r.stats().Idle)
				r.Zero(r.fake.Count(fakedb.Ping))
			})
		})
	}
}

func TestASuspectThatCannotBePingedIsClosed(t *testing.T) {
	simulateOn(t, fakedb.Oldest(), func(r *rig) {
		r.open(sqlpool.Config{})
		r.fill(5)
		r.fake.KillAll()
		r.Equal(6, r.id(r.db))
		r.Equal(sqlpool.ClosedStats{Broken: 1, CheckFailed: 4}, r.stats().Closed)
	})
}

func TestThePatrolFindsDeadConnectionsAndMinIdleReplacesThem(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MinIdle: 3})
		sleep(29 * time.Second)
		r.Zero(r.fake.Count(fakedb.Ping))
		sleep(2 * time.Second)
		r.Equal(3, r.fake.Count(fakedb.Ping))

		r.fake.Conn(2).Kill()
		sleep(31 * time.Second)
		r.True(r.fake.Conn(2).Closed())
		r.Equal(3, r.stats().Idle)
		r.Equal(4, r.counts().Dials)
	})
}

func TestThePatrolCanBeTurnedOff(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MinIdle: 1, CheckInterval: off})
		sleep(5 * time.Minute)
		r.Zero(r.fake.Count(fakedb.Ping))
	})
}

func TestAPingIsNotAUse(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{IdleTimeout: 10 * time.Second, CheckInterval: 2 * time.Second})
		conns := r.acquireN(2)
		conns[0].Release()
		sleep(1500 * ms)
		conns[1].Release()
		sleep(600 * ms)
		r.Len(r.fake.Conn(1).Log(fakedb.Ping), 1)
		r.Equal(2, r.id(r.db), "the ping did not move the other one up")
		sleep(8500 * ms)
		r.True(r.fake.Conn(1).Closed())
		r.False(r.fake.Conn(2).Closed())
	})
}

func TestIdleConnectionsLeaveByDegreesDownToMinIdle(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MaxOpen: 20, MinIdle: 2, CheckInterval: off})
		r.fill(20)
		sleep(59*time.Second + 500*ms)
		for _, idle := range []int{20, 12, 4, 2, 2} {
			r.Equal(idle, r.stats().Idle)
			sleep(time.Second)
		}
		r.EqualValues(18, r.stats().MaxIdleTimeClosed)
		r.Equal(20, r.counts().Dials)
	})
}

func TestDefaultTimersSpareConnectionsThatMayHoldData(t *testing.T) {
	simulateEach(t, map[string]sqlpool.Dialect{"unknown": sqlpool.DialectAuto, "SQLite": sqlpool.DialectSQLite}, func(r *rig, d sqlpool.Dialect) {
		r.open(sqlpool.Config{Dialect: d})
		r.fill(2)
		sleep(35 * time.Minute)
		r.Equal(2, r.stats().Idle)
		r.Zero(r.fake.Count(fakedb.Exec) + r.fake.Count(fakedb.Query))
	})
}

func TestLifetimesAreSpreadOverTheLastTenth(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MaxOpen: 100, MaxLifetime: 100 * time.Second, IdleTimeout: off, CheckInterval: off})
		r.fill(100)
		sleep(90 * time.Second)
		r.Equal(100, r.stats().Idle)
		sleep(5 * time.Second)
		r.InDelta(50, r.stats().Idle, 35)
		sleep(6 * time.Second)
		r.EqualValues(100, r.stats().MaxLifetimeClosed)
	})
}

func TestAServerConnectionLivesHalfAnHourByDefault(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MaxOpen: 1, MinIdle: 1, CheckInterval: off})
		sleep(27 * time.Minute)
		r.Equal(1, r.id(r.db))
		sleep(3*time.Minute + time.Second)
		r.EqualValues(1, r.stats().MaxLifetimeClosed)
		r.Equal(2, r.id(r.db))
	})
}

func TestLifetimeIsCheckedAtBorrowAndReleaseButInterruptsNobody(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxLifetime: 5 * ms}) // shorter than the patrol's least period
		held := r.acquire()
		r.fill(1)
		sleep(6 * ms)
		r.Equal(3, r.id(r.db))
		r.Equal(1, r.id(held))
		held.Release()
		r.EqualValues(2, r.stats().MaxLifetimeClosed)
		r.Equal(1, r.counts().Live)
	})
}

func TestALifetimeShorterThanADialStillServes(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fake.On(fakedb.Exec, fakedb.Delay(10*ms))
		r.open(sqlpool.Config{MaxLifetime: ms, InitSQL: []string{write}})
		r.NoError(r.db.Ping())
		r.Equal(1, r.counts().Dials)
	})
}

func TestAHungPingOfAConnectionThatCarriesStateEnds(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.exec(r.db, "SET search_path = a")
		sleep(2 * time.Second)
		r.fake.On(fakedb.Ping, r.hang())
		r.Less(timed(func() { r.exec(r.db, write) }), 1500*ms)
		r.EqualValues(1, r.stats().Closed.CheckFailed)
	})
}

func TestMinIdleIsMadeUpWhenACheckedConnectionIsLent(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MinIdle: 2})
		sleep(2 * time.Second)
		r.acquire()
		r.Equal(2, r.stats().Idle)
	})
}

func TestFrequentSettersDoNotStarveThePatrol(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{})
		r.fill(1)
		for range 400 {
			r.pool.SetMaxOpenConns(10)
			sleep(100 * ms)
		}
		r.Len(r.fake.Conns()[0].Log(fakedb.Ping), 1)
	})
}
