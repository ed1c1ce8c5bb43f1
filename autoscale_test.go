package sqlpool_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/autoscale/sim"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

const autoscaleMaxOpen = 200

func (r *rig) openAutoscaled(cfg sqlpool.Config) {
	r.t.Helper()
	cfg.Autoscale, cfg.MaxOpen = true, autoscaleMaxOpen
	r.fake.On(fakedb.Connect, fakedb.Delay(5*ms))
	r.openServer(cfg)
}

func (r *rig) limitInForce() int { return r.stats().MaxOpenConnections }

// slowDown gives each write the time that the model has for as many as are running when it begins.
func (r *rig) slowDown(model sim.Server) {
	var mu sync.Mutex
	var running atomic.Int64
	start, rng := time.Now(), rand.New(rand.NewPCG(1, 1))
	r.fake.On(fakedb.Exec, fakedb.ForQuery(write, func(ctx context.Context, call fakedb.Call) error {
		n := running.Add(1)
		defer running.Add(-1)
		mu.Lock()
		seconds := model.Draw(rng) * float64(n) / model.Rate(int(n), time.Since(start))
		mu.Unlock()
		return fakedb.Delay(time.Duration(seconds*float64(time.Second)))(ctx, call)
	}))
}

func kneeAt(shape sim.Shape, service time.Duration, knees ...int) sim.Server {
	return sim.Server{Shape: shape, Knees: knees, Phase: 40 * time.Second, Service: service, Scatter: 0.3}
}

// traffic is calls that go on until they are stopped.
type traffic struct {
	done, failed atomic.Int64
	stop         func()

	ctx     context.Context
	callers sync.WaitGroup
}

func (r *rig) newTraffic() *traffic {
	ctx, cancel := context.WithCancel(r.ctx)
	t := &traffic{ctx: ctx}
	t.stop = func() { cancel(); t.callers.Wait() }
	r.t.Cleanup(t.stop)
	return t
}

func (t *traffic) count(err error) {
	if err == nil {
		t.done.Add(1)
	} else {
		t.failed.Add(1)
	}
}

// closedLoop has each of n callers call again as soon as it is answered.
func (r *rig) closedLoop(n int, call func() error) *traffic {
	t := r.newTraffic()
	for range n {
		t.callers.Go(func() {
			for t.ctx.Err() == nil {
				t.count(call())
			}
		})
	}
	return t
}

// openLoop starts calls at random, perSecond on average.
func (r *rig) openLoop(perSecond float64, call func() error) *traffic {
	t, rng := r.newTraffic(), rand.New(rand.NewPCG(2, 2))
	t.callers.Go(func() {
		for t.ctx.Err() == nil {
			t.callers.Go(func() { t.count(call()) })
			time.Sleep(time.Duration(rng.ExpFloat64() / perSecond * float64(time.Second)))
		}
	})
	return t
}

// rate lets 10 s pass and returns the calls a second that succeeded.
func (t *traffic) rate() float64 {
	const d = 10 * time.Second
	before := t.done.Load()
	sleep(d)
	return float64(t.done.Load()-before) / d.Seconds()
}

func (r *rig) writeOnce() error { return errOf(r.db.ExecContext(r.ctx, write)) }

func (r *rig) holding(d time.Duration) func() error {
	return func() error {
		return r.pool.Do(r.ctx, func(*sqlpool.Conn) error { time.Sleep(d); return nil })
	}
}

func (r *rig) nestedWrite() error {
	return r.pool.Do(r.ctx, func(*sqlpool.Conn) error { return r.writeOnce() })
}

// limitRange lets d pass and returns the least and the greatest limit.
func (r *rig) limitRange(d time.Duration) (least, most int) {
	least = autoscaleMaxOpen
	for end := time.Now().Add(d); time.Now().Before(end); sleep(50 * ms) {
		least, most = min(least, r.limitInForce()), max(most, r.limitInForce())
	}
	return least, most
}

func TestAutoscaleFollowsTheServer(t *testing.T) {
	simulateEach(t, map[string]sim.Server{
		"plateau":        kneeAt(sim.Collapse(0), 100*ms, 30, 8),
		"mild collapse":  kneeAt(sim.Collapse(0.3), 200*ms, 100, 25),
		"steep collapse": kneeAt(sim.Collapse(1), 100*ms, 10, 60, 15),
		"a low knee":     kneeAt(sim.Collapse(0.5), 20*ms, 4),
	}, func(r *rig, model sim.Server) {
		r.slowDown(model)
		r.openAutoscaled(sqlpool.Config{})
		load := r.closedLoop(250, r.writeOnce)
		for phase, knee := range model.Knees {
			sleep(30 * time.Second)
			dials := r.stats().Dials
			share := load.rate() / model.Best(autoscaleMaxOpen, time.Duration(phase)*model.Phase)
			dials = r.stats().Dials - dials
			r.t.Logf("knee %d: %.0f%% of the best, limit %d, %d dials in 10 s", knee, 100*share, r.limitInForce(), dials)
			r.GreaterOrEqual(share, 0.9)
			r.LessOrEqual(r.limitInForce(), 3*knee)
			r.LessOrEqual(dials, int64(knee+10))
		}
		r.Zero(load.failed.Load())
	})
}

func TestAutoscaleUnderOpenLoad(t *testing.T) {
	simulateEach(t, map[string]float64{"light": 0.5, "overload": 1.5}, func(r *rig, offered float64) {
		model := kneeAt(sim.Collapse(1), 100*ms, 12)
		best := model.Best(autoscaleMaxOpen, 0)
		r.slowDown(model)
		r.openAutoscaled(sqlpool.Config{AcquireTimeout: time.Second})
		load := r.openLoop(offered*best, r.writeOnce)
		sleep(30 * time.Second)
		r.GreaterOrEqual(load.rate(), 0.9*best*min(offered, 1))
	})
}

func TestAutoscaleDoesNotTakeCancelledCallsForThroughput(t *testing.T) {
	simulateOn(t, fakedb.Options{CancelKills: true}, func(r *rig) {
		model := kneeAt(sim.Collapse(1), 50*ms, 10)
		r.slowDown(model)
		r.openAutoscaled(sqlpool.Config{QueryTimeout: 150 * ms})
		load := r.closedLoop(250, r.writeOnce)
		sleep(30 * time.Second)
		r.GreaterOrEqual(load.rate(), 0.9*model.Best(autoscaleMaxOpen, 0))
	})
}

func TestAutoscaleShrinksOnAPlateauWhereNobodyWaits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.slowDown(kneeAt(sim.Collapse(0), 100*ms, 60, 8))
		r.openAutoscaled(sqlpool.Config{})
		r.closedLoop(50, r.writeOnce)
		sleep(39 * time.Second)
		r.GreaterOrEqual(r.limitInForce(), 50)
		sleep(31 * time.Second)
		r.LessOrEqual(r.limitInForce(), 20)
	})
}

func TestAutoscaleShrinksWhenTrafficFallsAndReturnsAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openAutoscaled(sqlpool.Config{})
		heavy := r.closedLoop(100, r.holding(100*ms))
		sleep(10 * time.Second)
		r.GreaterOrEqual(r.limitInForce(), 100)

		heavy.stop()
		r.closedLoop(2, r.holding(100*ms))
		sleep(40 * time.Second)
		r.LessOrEqual(r.limitInForce(), 8)
		r.LessOrEqual(r.counts().Live, 8)

		r.Less(timed(func() { r.Zero(together(98, 0, func(int) error { return r.holding(100 * ms)() })) }), 250*ms)
	})
}

func TestAutoscaleMeetsABurstOfLongHolds(t *testing.T) {
	for _, hold := range []time.Duration{time.Second, 10 * time.Second} {
		before := map[string]time.Duration{"cold start": 0, "after quick calls": 20 * ms, "after calls as long": hold}
		t.Run(fmt.Sprint(hold), func(t *testing.T) {
			simulateEach(t, before, func(r *rig, earlier time.Duration) {
				r.openAutoscaled(sqlpool.Config{})
				if earlier > 0 {
					r.closedLoop(2, r.holding(earlier))
					sleep(30*time.Second + 300*ms)
				}
				longestWait := timed(func() { r.Zero(together(100, 0, func(int) error { return r.holding(hold)() })) }) - hold
				r.t.Log("longest wait", longestWait)
				r.Less(longestWait, 2500*ms)
			})
		})
	}
}

func TestAutoscaleGrowsWhenTheApplicationHoldsTheConnections(t *testing.T) {
	simulateEach(t, map[string]func(*rig) (tiedUp int){
		"slow code":          func(r *rig) int { r.closedLoop(60, r.holding(time.Second)); return 60 },
		"long-lived holders": func(r *rig) int { return len(r.requestN(r.limitInForce() - 1)) },
	}, func(r *rig, tieUp func(*rig) int) {
		const knee = 10
		r.slowDown(kneeAt(sim.Collapse(0.5), 100*ms, knee))
		r.openAutoscaled(sqlpool.Config{})
		r.closedLoop(40, r.writeOnce)
		sleep(30 * time.Second)
		tiedUp := tieUp(r)
		least, most := r.limitRange(30 * time.Second)
		r.GreaterOrEqual(least, knee/2)
		r.GreaterOrEqual(most, tiedUp+knee/2)
	})
}

func TestAutoscaleServesCallersThatHoldOneConnectionAndWaitForAnother(t *testing.T) {
	simulateEach(t, map[string]int{"all": 0, "half": 60, "a few": 300}, func(r *rig, others int) {
		r.slowDown(kneeAt(sim.Collapse(0.3), 20*ms, 5))
		r.openAutoscaled(sqlpool.Config{AcquireTimeout: 5 * time.Second})
		plain := r.closedLoop(others, r.writeOnce)
		sleep(20 * time.Second)
		nested := r.closedLoop(60, r.nestedWrite)
		for range 5 {
			r.GreaterOrEqual(nested.rate(), 60.0/10, "a turn for each")
		}
		r.Zero(nested.failed.Load() + plain.failed.Load())
	})
}

func TestAutoscaleComesBackDownAfterTheServerFroze(t *testing.T) {
	simulate(t, func(r *rig) {
		model := kneeAt(sim.Collapse(0.5), 20*ms, 8)
		r.slowDown(model)
		r.openAutoscaled(sqlpool.Config{})
		load := r.closedLoop(250, r.writeOnce)
		sleep(10 * time.Second)
		thaw := make(chan struct{})
		r.fake.On(fakedb.Exec, fakedb.Stall(thaw))
		sleep(3 * time.Second)
		r.slowDown(model)
		close(thaw)
		sleep(30 * time.Second)
		r.GreaterOrEqual(load.rate(), 0.9*model.Best(autoscaleMaxOpen, 0))
	})
}

func TestAutoscaleStaysWithinItsBounds(t *testing.T) {
	simulate(t, func(r *rig) {
		r.slowDown(kneeAt(sim.Collapse(1), 100*ms, 2, 150))
		r.openAutoscaled(sqlpool.Config{MinIdle: 9})
		r.Equal(9, r.limitInForce())
		r.closedLoop(60, r.writeOnce)
		least, _ := r.limitRange(40 * time.Second)
		r.Equal(9, least)

		r.pool.SetMaxOpenConns(30)
		_, most := r.limitRange(20 * time.Second)
		r.Equal(30, most)

		r.pool.SetMaxOpenConns(3)
		least, most = r.limitRange(5 * time.Second)
		r.Equal([]int{3, 3}, []int{least, most}, "MaxOpen prevails over MinIdle")
	})
}

func TestAutoscaleCountsMaxWaitersFromMaxOpen(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openAutoscaled(sqlpool.Config{MaxWaiters: 5})
		r.Equal(3, together(autoscaleMaxOpen+5+3, 0, func(int) error { return r.holding(time.Second)() }))
		r.EqualValues(3, r.stats().Rejected)
	})
}

func TestAutoscaleIgnoresCallersHeldBySuspend(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openAutoscaled(sqlpool.Config{})
		r.acquireN(r.limitInForce())
		before := r.limitInForce()
		r.Error(r.pool.Suspend(r.within(ms)))
		r.requestN(50)
		sleep(10 * time.Second)
		r.Equal(before, r.limitInForce())
	})
}

func TestAutoscaleKeepsAnEmbeddedDatabasesOnlyConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{Autoscale: true, Dialect: sqlpool.DialectSQLite})
		first := r.id(r.db)
		load := r.closedLoop(1, r.holding(10*ms))
		sleep(30 * time.Second)
		load.stop()
		sleep(10 * time.Minute)
		r.Equal(first, r.id(r.db))
		r.Zero(r.counts().Closes)
	})
}

func TestAutoscaleNeedsAnUpperBound(t *testing.T) {
	_, err := sqlpool.New(fakedb.New(fakedb.Options{}), sqlpool.Config{Autoscale: true, MaxOpen: off})
	require.ErrorContains(t, err, "Config.Autoscale")
	require.ErrorContains(t, err, "Config.MaxOpen")
}

func TestAutoscaleServesNestedCallersWithShortDeadlines(t *testing.T) {
	simulate(t, func(r *rig) {
		r.fake.On(fakedb.Exec, fakedb.Delay(20*ms))
		r.openServer(sqlpool.Config{MaxOpen: 200, Autoscale: true})
		start := time.Now()
		var served, failedLate atomic.Int64
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				for time.Since(start) < 4*time.Second {
					ctx, cancel := context.WithTimeout(r.ctx, 200*ms)
					err := r.pool.Do(ctx, func(*sqlpool.Conn) error {
						time.Sleep(5 * ms)
						return errOf(r.db.ExecContext(ctx, write))
					})
					cancel()
					if err == nil {
						served.Add(1)
					} else if time.Since(start) > 2*time.Second {
						failedLate.Add(1)
					}
				}
			})
			time.Sleep(7 * ms)
		}
		callers.Wait()
		r.Greater(served.Load(), int64(2000))
		r.Less(failedLate.Load(), served.Load()/100)
	})
}
