package experiments

import (
	"context"
	"errors"
	"strconv"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/noop"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// footprint is a way to measure the live heap that a pool needs for each of n things.
type footprint struct {
	name    string
	n       int
	target  lab.Target
	measure func(who lab.Contender, n int) (bytes float64, err error)
}

// cachedAfter is how many uses of a statement it takes to have it cached and then found.
const cachedAfter = 3

var (
	heapColumn = lab.Column{Figure: "heap_bytes", Title: "heap", Format: stats.Bytes}

	// The smallest allocation is 8 bytes, so a tenth of a byte each means that nothing is kept.
	footprints = []footprint{
		{"each connection", 2000, lab.AtMost(2000), heapOfConnections(1)},
		{"each connection, with 64 statements", 200, lab.Target{}, heapOfConnections(64)},
		{"each further request", 100_000, lab.AtMost(0.1), heapOfRequests(1, func(int) string { return depositUpdate })},
		{"each further SQL text", 50_000, lab.AtMost(0.1), heapOfRequests(cachedAfter, numberedUpdate)},
	}
)

func init() {
	lab.Register(lab.Experiment{
		Name: "memory", Title: "Memory", Rounds: 3,
		Run: func(run *lab.Run) error {
			var list []lab.Trial
			for _, f := range footprints {
				list = append(list, trials(f.name, func(who lab.Contender, r *lab.Round) error {
					bytes, err := f.measure(who, f.n)
					r.Set(heapColumn.Figure, bytes/float64(f.n))
					return err
				}, ours, tuned)...)
			}
			return run.Compare(list...)
		},
		Columns: []lab.Column{heapColumn},
		Goals: func(r *result.Result) (goals []lab.Goal) {
			for _, f := range footprints {
				if f.target != (lab.Target{}) {
					goals = append(goals, goal(r, f.name, heapColumn, f.target))
				}
			}
			return goals
		},
	})
}

func numberedUpdate(i int) string { return depositUpdate + " AND code <> " + strconv.Itoa(i) }

// heapOfConnections measures what closing a pool frees, less the driver's share, once each connection has run
// a number of statements often enough to cache them.
func heapOfConnections(statements int) func(lab.Contender, int) (float64, error) {
	return func(who lab.Contender, n int) (float64, error) {
		var open float64
		err := withPool(who, noop.Connector{}, n, n, func(p pool) error {
			conns, err := p.lender().hold(n)
			if err != nil {
				return err
			}
			for _, c := range conns {
				for i := range cachedAfter * statements {
					err = errors.Join(err, load.CheckOneRow(c.ExecContext(context.Background(), numberedUpdate(i/cachedAfter), 1, 1)))
				}
				err = errors.Join(err, c.Close())
			}
			err = errors.Join(err, p.settle(), p.checkCacheUsed(who))
			open = load.LiveHeap()
			return err
		})
		return open - load.LiveHeap() - float64(n*noop.ConnSize), err
	}
}

// heapOfRequests measures how much the heap grows over n steps, after a fifth as many have filled any cache.
// A step sends its text several times.
func heapOfRequests(uses int, text func(step int) string) func(lab.Contender, int) (float64, error) {
	return func(who lab.Contender, n int) (growth float64, err error) {
		err = withPool(who, noop.Connector{}, 8, 8, func(p pool) error {
			var before float64
			for step := -n / 5; step < n; step++ {
				if step == 0 {
					before = load.LiveHeap()
				}
				query := text(step)
				for range uses {
					if err := load.CheckOneRow(p.Exec(query, 1, 1)); err != nil {
						return err
					}
				}
			}
			growth = load.LiveHeap() - before
			return p.checkCacheUsed(who)
		})
		return growth, err
	}
}
