package sqlpool_test

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

// churn has many callers borrow, time out, dirty and discard connections. Each calls during while it has one.
func (r *mysqlRig) churn(during func()) {
	var dials atomic.Int64
	r.fake.On(fakedb.Connect, fakedb.Steps(fakedb.Delay(ms), func(context.Context, fakedb.Call) error {
		if dials.Add(1)%5 == 0 {
			return errRefused
		}
		return nil
	}))
	r.fake.On(fakedb.Exec, fakedb.Delay(ms))
	together(24, 0, func(caller int) error {
		rng := rand.New(rand.NewPCG(1, uint64(caller)))
		for range 60 {
			ctx, cancel := context.WithTimeout(r.ctx, time.Duration(1+rng.IntN(12))*ms)
			_ = r.pool.Do(ctx, func(conn *sqlpool.Conn) error {
				during()
				if rng.IntN(10) == 0 {
					conn.Discard()
				}
				return errOf(conn.ExecContext(ctx, []string{write, setVariable}[rng.IntN(2)]))
			})
			_, _ = r.db.ExecContext(ctx, keyed(rng.IntN(3)), 1)
			cancel()
		}
		return nil
	})
	sleep(time.Second)
}

func closedInAll(closed sqlpool.ClosedStats) (total int64) {
	for _, count := range reflect.ValueOf(closed).Fields() {
		total += count.Int()
	}
	return total
}

func TestStatsIsOneSnapshotUnderLoad(t *testing.T) {
	simulateMySQL(t, func(r *mysqlRig) {
		r.open(sqlpool.Config{MaxOpen: 5})
		var mu sync.Mutex
		var snapshots []sqlpool.Stats
		r.churn(func() {
			s := r.pool.Stats()
			mu.Lock()
			defer mu.Unlock()
			snapshots = append(snapshots, s)
		})
		last := r.stats()
		for _, s := range append(snapshots, last) {
			r.Equal(s.OpenConnections, s.Idle+s.InUse+s.Checking)
			r.LessOrEqual(s.OpenConnections+s.Dialing, s.MaxOpenConnections)
			r.Equal(s.Acquires, s.HoldTime.Count+int64(s.InUse))
			r.Equal(s.Dials, s.DialTime.Count+s.DialFailures+int64(s.Dialing))
			r.Equal(s.DialTime.Count, int64(s.OpenConnections)+closedInAll(s.Closed))
			r.GreaterOrEqual(s.WaitTime.Count, s.Acquires+s.Timeouts)
			r.GreaterOrEqual(s.WaitTime.Sum, s.WaitDuration)
		}
		r.NotContains([]int64{last.Timeouts, last.DialFailures, last.Resets, last.Closed.Discarded, last.Closed.Canceled}, int64(0))
		r.EqualValues(r.counts().Dials, last.Dials)
		r.Equal(r.counts().Live, last.Idle)
	})
}

// filledBuckets leaves out the empty ones.
func filledBuckets(h sqlpool.Histogram) map[time.Duration]int64 {
	filled := map[time.Duration]int64{}
	for _, b := range h.Buckets {
		if b.Count > 0 {
			filled[b.UpTo] = b.Count
		}
	}
	return filled
}

func TestHistogramsPutEachSampleInItsBucket(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fake.On(fakedb.Connect, fakedb.Delay(3*ms))
		r.open(sqlpool.Config{MaxOpen: 1})
		empty := r.stats()
		for _, held := range []time.Duration{10 * ms, 10*ms + 1, time.Hour} {
			conn := r.acquire()
			sleep(held)
			conn.Release()
		}
		r.acquire()
		r.Error(r.db.PingContext(r.within(time.Second)))

		s := r.stats()
		r.Equal(map[time.Duration]int64{5 * ms: 1}, filledBuckets(s.DialTime))
		r.Equal(map[time.Duration]int64{10 * time.Microsecond: 3, 5 * ms: 1, time.Second: 1}, filledBuckets(s.WaitTime))
		r.Equal(map[time.Duration]int64{10 * ms: 1, 25 * ms: 1}, filledBuckets(s.HoldTime))
		r.EqualValues(3, s.HoldTime.Count, "with the one beyond the last bucket")
		r.Equal(time.Hour+20*ms+1, s.HoldTime.Sum)

		r.Empty(filledBuckets(empty.HoldTime), "a snapshot does not change")
		var bounds []time.Duration
		for i, b := range s.HoldTime.Buckets {
			r.Equal(empty.WaitTime.Buckets[i].UpTo, b.UpTo)
			bounds = append(bounds, b.UpTo)
		}
		r.IsIncreasing(bounds)
	})
}

type sampleTally struct{ count, sum atomic.Int64 }

func (s *sampleTally) add(d time.Duration) {
	s.count.Add(1)
	s.sum.Add(int64(d))
}

func TestAnObserverGetsEverySampleOfTheHistograms(t *testing.T) {
	simulateMySQL(t, func(r *mysqlRig) {
		r.open(sqlpool.Config{MaxOpen: 5})
		var wait, hold, dial sampleTally
		r.pool.Observe(sqlpool.Observer{Wait: wait.add, Hold: hold.add, Dial: dial.add})
		reenter := func(time.Duration) { r.pool.Stats() }
		r.pool.Observe(sqlpool.Observer{Wait: reenter, Hold: reenter, Dial: reenter})
		r.churn(func() {})
		s := r.stats()
		for tally, want := range map[*sampleTally]sqlpool.Histogram{&wait: s.WaitTime, &hold: s.HoldTime, &dial: s.DialTime} {
			r.Positive(want.Count)
			r.Equal(want.Count, tally.count.Load())
			r.EqualValues(want.Sum, tally.sum.Load())
		}
	})
}

func TestStoppingAnObserverLeavesTheOthers(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		var holds sampleTally
		observer := sqlpool.Observer{Hold: holds.add}
		stop := r.pool.Observe(observer)
		r.pool.Observe(observer)
		r.exec(r.db, write)
		stop()
		stop()
		r.exec(r.db, write)
		r.EqualValues(3, holds.count.Load())
	})
}

func TestConfigReportsWhatIsInForce(t *testing.T) {
	simulateMySQL(t, func(r *mysqlRig) {
		r.open(sqlpool.Config{Name: "orders", InitSQL: []string{write}})
		want := sqlpool.Config{
			MaxOpen: 25, MaxIdle: 25, AcquireTimeout: 30 * time.Second, DialTimeout: 10 * time.Second, QueryTimeout: off,
			IdleTimeout: time.Minute, MaxLifetime: 30 * time.Minute, LeakAfter: off,
			CheckAfter: time.Second, CheckInterval: 30 * time.Second, CheckTimeout: time.Second,
			StatementCache: 64, Dialect: sqlpool.DialectMySQL, Name: "orders", InitSQL: []string{write}, Logger: r.pool.Config().Logger,
		}
		r.pool.Config().InitSQL[0] = "not the pool's own"
		r.Equal(want, r.pool.Config())

		r.pool.SetMaxOpenConns(0)
		r.pool.SetMaxIdleConns(0)
		r.pool.SetConnMaxIdleTime(0)
		r.pool.SetConnMaxLifetime(time.Hour)
		want.MaxOpen, want.MaxIdle, want.IdleTimeout, want.MaxLifetime = off, off, off, time.Hour
		r.Equal(want, r.pool.Config())

		r.db.SetMaxOpenConns(7)
		r.Equal(7, r.pool.Config().MaxOpen)
	})
}

func TestAPoolsConfigMakesAnEqualPool(t *testing.T) {
	simulateEach(t, map[string]sqlpool.Config{
		"generic":    {},
		"no limits":  {MaxOpen: off, AcquireTimeout: off, DialTimeout: off, CheckAfter: off, CheckInterval: off, CheckTimeout: off},
		"none kept":  {MaxIdle: off, MaxWaiters: off, Dialect: sqlpool.DialectSQLite},
		"clamped":    {MaxOpen: 3, MaxIdle: 9, MaxWaiters: 2},
		"with share": {Dialect: sqlpool.DialectPostgres, ServerShare: 0.5},
	}, func(r *rig, cfg sqlpool.Config) {
		r.open(cfg)
		first := r.pool
		r.open(first.Config())
		r.Equal(first.Config(), r.pool.Config())
		r.Equal(first.Stats(), r.pool.Stats())
	})
}
