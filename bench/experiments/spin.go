package experiments

import (
	"context"
	"database/sql/driver"
	"errors"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/noop"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// spin is goroutines that repeat one operation on a pool over the no-op driver.
// The overhead and scaling experiments and the package's Go benchmarks all run these.
type spin struct {
	name       string
	operation  operation
	goroutines int
	size       int // of the pool
	contenders []lab.Contender
}

type operation int

const (
	borrow       operation = iota // borrow a connection and give it back
	rotate                        // with half of the pool borrowed, give back the longest held and borrow again
	exec                          // Exec on the DB
	execWithArgs                  // the same with an argument, for which the driver wants a statement prepared
)

var (
	timeColumn    = lab.Column{Figure: "ns", Title: "time", Format: stats.Duration, Better: lab.Lower, Spread: true}
	bytesColumn   = lab.Column{Figure: "bytes", Title: "allocated", Format: stats.Bytes}
	stepCPUColumn = lab.Column{Figure: "cpu_ns", Title: "CPU", Format: stats.Duration}
	spinColumns   = []lab.Column{timeColumn, stepCPUColumn, {Figure: allocsColumn.Figure, Title: allocsColumn.Title, Format: stats.Number, Better: lab.Lower}, bytesColumn}
)

// spinner is a pool that is ready for a spin.
type spinner struct {
	spin
	step  func() error
	block func() (unblock func() error, err error) // borrows every connection
}

// with calls f with a contender's pool, full of connections.
func (s spin) with(who lab.Contender, f func(spinner) error) error {
	if who == puddlePool {
		p, err := puddle.NewPool(&puddle.Config[driver.Conn]{
			Constructor: noop.Connector{}.Connect,
			Destructor:  func(c driver.Conn) { _ = c.Close() }, // it cannot fail
			MaxSize:     int32(s.size),
		})
		if err != nil {
			return err
		}
		defer p.Close()
		l := lender[*puddle.Resource[driver.Conn]]{p.Acquire, func(r *puddle.Resource[driver.Conn]) error { r.Release(); return nil }}
		if err := l.fill(s.size); err != nil {
			return err
		}
		return spinOn(s, l, pool{}, f)
	}
	return withPool(who, noop.Connector{}, s.size, s.size, func(p pool) error {
		if p.own == nil {
			return spinOn(s, p.lender(), p, f)
		}
		return spinOn(s, lender[*sqlpool.Conn]{p.own.Acquire, func(c *sqlpool.Conn) error { c.Release(); return nil }}, p, f)
	})
}

func spinOn[C any](s spin, l lender[C], db pool, f func(spinner) error) error {
	ctx := context.Background()
	sp := spinner{spin: s, block: func() (func() error, error) {
		held, err := l.hold(s.size)
		return func() error { return l.releaseAll(held) }, err
	}}
	switch s.operation {
	case borrow:
		sp.step = func() error {
			c, err := l.acquire(ctx)
			if err != nil {
				return err
			}
			return l.release(c)
		}
	case rotate:
		held, err := l.hold(s.size / 2)
		if err != nil {
			return err
		}
		var oldest int
		sp.step = func() (err error) {
			if err = l.release(held[oldest]); err == nil {
				held[oldest], err = l.acquire(ctx)
			}
			oldest = (oldest + 1) % len(held)
			return err
		}
		return errors.Join(f(sp), l.releaseAll(held))
	case exec:
		sp.step = func() error {
			return load.CheckOneRow(db.ExecContext(ctx, "UPDATE accounts SET balance = 0 WHERE id = 1"))
		}
	case execWithArgs:
		sp.step = func() error {
			return load.CheckOneRow(db.ExecContext(ctx, "UPDATE accounts SET balance = 0 WHERE id = ?", 1))
		}
	}
	return f(sp)
}

// run calls begin, and returns how many steps were taken before each goroutine had done its quota or stop was set.
// Goroutines that outnumber the connections begin in the queue. With steps this short, they would otherwise take turns
// on the cores and seldom wait.
func (s spinner) run(quota int, stop *atomic.Bool, begin func()) (steps int64, err error) {
	queue := s.goroutines > s.size
	unblock := func() error { return nil }
	if queue {
		if unblock, err = s.block(); err != nil {
			return 0, err
		}
	} else {
		begin()
	}
	var total atomic.Int64
	var started, running sync.WaitGroup
	errs := make([]error, s.goroutines)
	started.Add(s.goroutines)
	for i := range errs {
		running.Go(func() {
			started.Done()
			var n int
			for ; n < quota; n++ {
				if err := s.step(); err != nil || stop.Load() {
					errs[i] = err
					break
				}
			}
			total.Add(int64(n))
		})
	}
	if queue {
		started.Wait()
		runtime.GC()                     // ends the collection that their stacks set off
		time.Sleep(5 * time.Millisecond) // for the last to get into the queue
		begin()
	}
	err = unblock()
	running.Wait()
	return total.Load(), errors.Join(err, errors.Join(errs...))
}

func (s spinner) measure(r *lab.Round) error {
	var stop atomic.Bool
	var elapsed time.Duration
	var usage load.Usage
	var timing sync.WaitGroup
	steps, err := s.run(math.MaxInt, &stop, func() {
		before, start := load.Used(), time.Now()
		timing.Go(func() {
			time.Sleep(r.Length * time.Duration(1+s.goroutines/25_000)) // a long queue needs longer to turn over
			stop.Store(true)
			elapsed, usage = time.Since(start), load.Used().Since(before)
		})
	})
	timing.Wait()
	if steps == 0 && r.Number > 0 {
		return errors.Join(err, errors.New("no step ended during the round, which is too short for this machine"))
	}
	r.Set(stepCPUColumn.Figure, float64(usage.CPU)/float64(steps))
	r.Set(timeColumn.Figure, float64(elapsed)/float64(steps))
	setAllocations(r, usage, float64(steps))
	r.Set(sizeColumn.Figure, float64(s.size))
	r.Set(waitersColumn.Figure, float64(s.goroutines-s.size))
	return err
}

func compareSpins(run *lab.Run, spins []spin) error {
	var list []lab.Trial
	for _, s := range spins {
		list = append(list, trials(s.name, func(who lab.Contender, r *lab.Round) error {
			return s.with(who, func(sp spinner) error { return sp.measure(r) })
		}, s.contenders...)...)
	}
	return run.Compare(list...)
}

// setAllocations rounds, which leaves out the few allocations that the harness and the runtime make meanwhile.
func setAllocations(r *lab.Round, usage load.Usage, steps float64) {
	r.Set(allocsColumn.Figure, math.Round(10*usage.Allocations/steps)/10)
	r.Set(bytesColumn.Figure, math.Round(usage.Bytes/steps))
}
