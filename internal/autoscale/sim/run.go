package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/internal/autoscale"
)

// Scenario is a load on a Server, whose running queries share it equally.
type Scenario struct {
	Server
	MaxOpen int
	Fixed   bool    // the limit is MaxOpen throughout
	Callers int     // in a closed loop; in an open one, how many may be under way before more are turned away
	Offered float64 // if set, arrivals are random, at this multiple of the best rate
	Wobble  float64 // the standard deviation of the server's speed, which drifts from second to second
	Seed    uint64
}

// Second is what happened in one second.
type Second struct {
	Limit    float64 // mean
	Done     float64 // queries
	Possible float64 // by the best fixed size, or as many as were offered
	Dials    int
}

type run struct {
	*Scenario
	rng    *rand.Rand
	sample autoscale.Sample
	limit  int
	open   int
	second Second

	now, progress float64 // progress is the work that a query running all along would have had
	nextArrival   float64
	running       []query // the next to end comes last
}

type query struct{ began, endsAt float64 }

// Run plays every phase.
func (s Scenario) Run() (seconds []Second) {
	r := run{Scenario: &s, rng: rand.New(rand.NewPCG(s.Seed, 1)), sample: autoscale.Sample{Max: s.MaxOpen}, limit: s.MaxOpen}
	if s.Offered == 0 {
		r.sample.Waiting, r.nextArrival = s.Callers, math.Inf(1)
	}
	controller, drift, best := autoscale.New(r.sample), 0.0, 0.0
	const tick = float64(autoscale.Period) / float64(time.Second)
	for r.sample.At < s.Phase*time.Duration(len(s.Knees)) {
		if !s.Fixed {
			r.limit = controller.Limit()
		}
		drift += -drift*tick + s.Wobble*math.Sqrt(2*tick)*r.rng.NormFloat64()
		if r.sample.At%s.Phase < autoscale.Period {
			best = s.Best(min(s.MaxOpen, s.Callers), r.sample.At)
		}
		speed := math.Exp(drift)
		r.advance(tick, speed, s.Offered*best)
		if s.Offered > 0 {
			r.second.Possible += tick * best * min(speed, s.Offered)
		} else {
			r.second.Possible += tick * best * speed
		}
		r.second.Limit += tick * float64(r.limit)
		r.sample.At += autoscale.Period
		controller.Step(r.sample)
		if r.sample.At%time.Second == 0 {
			seconds, r.second = append(seconds, r.second), Second{}
		}
	}
	return seconds
}

func (r *run) advance(length, speed, arrivals float64) {
	s := &r.sample
	paces := make([]float64, r.MaxOpen+1) // of each query, by how many run
	for until := r.now + length; r.now < until; {
		r.lend()
		next, nextEnd := min(until, r.nextArrival), math.Inf(1)
		if s.Busy > 0 {
			if paces[s.Busy] == 0 {
				paces[s.Busy] = speed * r.Rate(s.Busy, s.At) / float64(s.Busy)
			}
			nextEnd = r.now + max(r.running[s.Busy-1].endsAt-r.progress, 0)/paces[s.Busy]
		}
		next = min(next, nextEnd)
		r.now, r.progress = next, r.progress+(next-r.now)*paces[s.Busy]
		switch next {
		case nextEnd:
			s.Busy--
			s.Ended++
			s.Held += time.Duration((r.now - r.running[s.Busy].began) * float64(time.Second))
			r.running = r.running[:s.Busy]
			r.second.Done++
			if r.Offered == 0 {
				r.arrive()
			}
		case r.nextArrival:
			r.nextArrival += r.rng.ExpFloat64() / arrivals
			r.arrive()
		}
	}
	r.lend()
}

func (r *run) arrive() {
	s := &r.sample
	if s.Busy+s.Waiting >= r.limit {
		s.Waits++
	}
	s.Waiting = min(s.Waiting+1, r.Callers-s.Busy)
}

func (r *run) lend() {
	s := &r.sample
	r.open = min(r.open, max(r.limit, s.Busy))
	for ; s.Waiting > 0 && s.Busy < r.limit; s.Waiting-- {
		q := query{began: r.now, endsAt: r.progress + r.Draw(r.rng)}
		at, _ := slices.BinarySearchFunc(r.running, q, func(a, b query) int {
			if a.endsAt > b.endsAt {
				return -1
			}
			return 1
		})
		r.running = slices.Insert(r.running, at, q)
		if s.Busy++; s.Busy > r.open {
			r.open++
			r.second.Dials++
		}
	}
}
