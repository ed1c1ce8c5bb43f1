package experiments

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/noop"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

var (
	queuedColumn     = lab.Column{Figure: "queued", Title: "waiting at once", Format: stats.Number}
	waiterCPUColumn  = lab.Column{Figure: "cpu_us", Title: "CPU a waiter", Format: stats.Microseconds, Better: lab.Lower, Spread: true}
	heapLeftColumn   = lab.Column{Figure: "heap_left", Title: "heap left in the pool", Format: stats.Bytes}
	goroutinesColumn = lab.Column{Figure: "goroutines_left", Title: "goroutines left", Format: stats.Number}
)

func init() {
	const few, some, many = 1000, 10_000, 100_000
	lab.Register(lab.Experiment{
		Name: "timeouts", Title: "Waiters that all time out", Rounds: 3, Last: true,
		Run: func(run *lab.Run) error {
			var list []lab.Trial
			for _, n := range []int{few, some, many} {
				list = append(list, trials(waiters(n), func(who lab.Contender, r *lab.Round) error {
					return measureTimeouts(who, n, r)
				}, ours, oursTimeout, tuned)...)
			}
			return run.Compare(list...)
		},
		Columns: []lab.Column{queuedColumn, waiterCPUColumn, heapLeftColumn, goroutinesColumn},
		Goals: func(r *result.Result) []lab.Goal {
			growth := median(r, waiters(many), ours, waiterCPUColumn) / median(r, waiters(some), ours, waiterCPUColumn)
			return []lab.Goal{
				ratioGoal("CPU a waiter, 100,000 against 10,000", growth, lab.AtMost(flat)),
				goal(r, waiters(many), heapLeftColumn, lab.AtMost(many)), // a byte each
				goal(r, waiters(many), goroutinesColumn, lab.AtMost(0)),
			}
		},
	})
}

// flat is how much a cost per item may grow with the number of items and still count as constant.
// It leaves room for the CPU's caches; a cost that follows the number grows tenfold or more.
const flat = 2

func waiters(n int) string { return stats.Number(float64(n)) + " waiters" }

func measureTimeouts(who lab.Contender, n int, r *lab.Round) error {
	if r.Number == 0 {
		n /= 10
	}
	timeout := 20*time.Millisecond + time.Duration(n)*10*time.Microsecond // time for all of them to queue
	var heap float64
	measure := func(p pool) error {
		held, err := p.Conn(context.Background())
		if err != nil {
			return err
		}
		goroutines := runtime.NumGoroutine()
		err = timeOut(p, n, timeout, who != oursTimeout, r)
		heap = load.LiveHeap()
		r.Set(goroutinesColumn.Figure, float64(runtime.NumGoroutine()-goroutines))
		return errors.Join(err, held.Close())
	}
	var err error
	if who == oursTimeout {
		err = withAcquireTimeout(timeout, measure)
	} else {
		err = withPool(who, noop.Connector{}, 1, 1, measure)
	}
	// The runtime keeps the records of dead goroutines for good, so the pool's share is what closing it frees.
	r.Set(heapLeftColumn.Figure, heap-load.LiveHeap())
	return err
}

func withAcquireTimeout(timeout time.Duration, f func(pool) error) error {
	cfg := config(oursTimeout, noop.Connector{}, 1)
	cfg.AcquireTimeout = timeout
	p, err := sqlpool.New(noop.Connector{}, cfg)
	if err != nil {
		return err
	}
	return errors.Join(f(pool{p.DB(), p}), p.Close())
}

func timeOut(p pool, n int, timeout time.Duration, byContext bool, r *lab.Round) error {
	var arrived, queued atomic.Int64
	tally := load.Loop{Callers: n}.Repeat(1, func(*load.Caller) error {
		ctx := context.Background()
		if byContext {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		arrived.Add(1)
		_, err := p.ExecContext(ctx, "DO 1")
		queued.CompareAndSwap(0, arrived.Load())
		if !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(fmt.Errorf("%w: want a timeout", load.ErrWrongAnswer), err)
		}
		return nil
	})
	r.Set(queuedColumn.Figure, float64(queued.Load()))
	r.Set(waiterCPUColumn.Figure, 1000*load.Millis(tally.Usage.CPU)/float64(n))
	return tally.Err
}
