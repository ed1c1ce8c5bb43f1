// Package load generates requests and times them. Times are in milliseconds.
package load

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Request does one request for a caller.
type Request func(*Caller) error

// Caller is one goroutine of a closed loop, which sends its next request when the last is answered.
type Caller struct {
	ID   int
	Rand *rand.Rand

	tally Tally
}

// Tally is the outcome of a closed loop.
type Tally struct {
	Latencies []float64 // of the requests that succeeded
	Errors    int
	Err       error // one of them; a wrong answer if there was any
	Elapsed   time.Duration
	Usage     Usage
}

// Rate returns the successful requests a second.
func (t Tally) Rate() float64 { return float64(len(t.Latencies)) / t.Elapsed.Seconds() }

// Void returns an error if an answer was wrong, or if no request succeeded.
func (t Tally) Void() error {
	if errors.Is(t.Err, ErrWrongAnswer) || len(t.Latencies) == 0 {
		return cmp.Or(t.Err, errors.New("no request began during the round, which is too short for this machine"))
	}
	return nil
}

func (t *Tally) keep(err error) {
	if errors.Is(err, ErrWrongAnswer) {
		t.Err = err
	}
	t.Err = cmp.Or(t.Err, err)
}

func (c *Caller) measure(request Request) {
	start := time.Now()
	if err := request(c); err != nil {
		c.tally.Errors++
		c.tally.keep(err)
	} else {
		c.tally.Latencies = append(c.tally.Latencies, Millis(time.Since(start)))
	}
}

// Millis converts d to milliseconds.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Loop is a number of callers with seeded choices.
type Loop struct {
	Callers int
	Seed    int
}

// run starts the callers together, calls meanwhile, and sums their tallies when they are done.
func (l Loop) run(work func(*Caller), meanwhile func()) (sum Tally) {
	callers := make([]Caller, l.Callers)
	var running sync.WaitGroup
	gate := make(chan struct{})
	for i := range callers {
		callers[i] = Caller{ID: i, Rand: rand.New(rand.NewPCG(uint64(l.Seed), uint64(i)))}
		running.Go(func() {
			<-gate
			work(&callers[i])
		})
	}
	start, before := time.Now(), Used()
	close(gate)
	meanwhile()
	running.Wait()
	sum.Elapsed, sum.Usage = time.Since(start), Used().Since(before)
	for _, c := range callers {
		sum.Latencies = append(sum.Latencies, c.tally.Latencies...)
		sum.Errors += c.tally.Errors
		sum.keep(c.tally.Err)
	}
	return sum
}

// Burst has every caller make one request, and more until length has passed. It measures from first to last.
func (l Loop) Burst(length time.Duration, request Request) Tally {
	var over atomic.Bool
	over.Store(length == 0)
	return l.run(func(c *Caller) {
		for c.measure(request); !over.Load(); {
			c.measure(request)
		}
	}, func() {
		time.Sleep(length)
		over.Store(true)
	})
}

// Repeat has every caller make n requests.
func (l Loop) Repeat(n int, request Request) Tally {
	return l.run(func(c *Caller) {
		for range n {
			c.measure(request)
		}
	}, func() {})
}

// Steady measures the requests that start within length, after as many answers as there are callers and then a ramp.
// The load stays on until the last of them is answered: a queue that drained would cut the longest waits short.
func (l Loop) Steady(ramp, length time.Duration, request Request) Tally {
	const ramping, measuring, finishing = 0, 1, 2
	var phase, answered, unfinished atomic.Int64
	flowing := make(chan struct{})
	unfinished.Store(int64(l.Callers))
	var elapsed time.Duration
	var usage Usage
	unmeasured := func(c *Caller) { c.tally.keep(request(c)) }
	tally := l.run(func(c *Caller) {
		for phase.Load() == ramping {
			if unmeasured(c); answered.Add(1) == int64(l.Callers) {
				close(flowing)
			}
		}
		for phase.Load() == measuring {
			c.measure(request)
		}
		for unfinished.Add(-1); unfinished.Load() > 0; {
			unmeasured(c)
		}
	}, func() {
		<-flowing
		time.Sleep(ramp)
		before, start := Used(), time.Now()
		phase.Store(measuring)
		time.Sleep(length)
		phase.Store(finishing)
		elapsed, usage = time.Since(start), Used().Since(before)
	})
	tally.Elapsed, tally.Usage = elapsed, usage
	return tally
}
