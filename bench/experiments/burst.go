package experiments

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// burst is callers that arrive at once at a pool that has room for all of them, but few connections and slow dials.
type burst struct {
	idle int
	work time.Duration
}

const (
	burstCallers = 50
	slowDial     = 150 * time.Millisecond
)

var (
	finishColumn  = lab.Column{Figure: "finish_ms", Title: "until the last is done", Format: stats.Milliseconds, Better: lab.Lower, Spread: true}
	longestColumn = lab.Column{Figure: "longest_wait_ms", Title: "longest wait", Format: stats.Milliseconds, Better: lab.Lower, Spread: true}
	openedColumn  = lab.Column{Figure: "dials", Title: "new connections", Format: stats.Number, Better: lab.Lower}
)

func init() {
	columns := []lab.Column{finishColumn, longestColumn, openedColumn}
	lab.Register(lab.Experiment{
		Name: "spike", Title: "Spike", Servers: onMySQL, Rounds: 7,
		Run:     burst{idle: 5, work: 2 * time.Millisecond}.compare,
		Columns: columns,
		Goals: func(r *result.Result) []lab.Goal {
			return []lab.Goal{goal(r, "", finishColumn, lab.AtMost(50)), goal(r, "", openedColumn, lab.AtMost(5))}
		},
		Charts: oneChart("spike", "A spike of short requests", "5 idle connections, 50 callers at once, 2 ms of work each, 150 ms dials",
			func(r *result.Result) []chart.Panel { return barRow(r, "", finishColumn, openedColumn) }),
	})
	lab.Register(lab.Experiment{
		Name: "coldstart", Title: "Cold start", Servers: onMySQL, Rounds: 3,
		Run:     burst{work: time.Second}.compare,
		Columns: columns,
		Goals:   func(r *result.Result) []lab.Goal { return []lab.Goal{goal(r, "", longestColumn, lab.AtMost(500))} },
		Charts: oneChart("coldstart", "A cold start", "No connection open, 50 callers at once, 1 s of work each, 150 ms dials",
			func(r *result.Result) []chart.Panel { return barRow(r, "", longestColumn, openedColumn) }),
	})
}

func (b burst) compare(run *lab.Run) error {
	return run.Compare(trials("", func(who lab.Contender, r *lab.Round) error {
		return withCountedPool(who, run.Database, burstCallers, b.idle, func(p pool, c *connector) error { return b.measure(p, c, r) })
	}, ours, tuned)...)
}

func (b burst) measure(p pool, c *connector, r *lab.Round) error {
	c.delay.Store(int64(slowDial))
	ctx, waits := context.Background(), make([]time.Duration, burstCallers)
	tally := load.Loop{Callers: burstCallers}.Repeat(1, func(caller *load.Caller) error {
		start := time.Now()
		conn, err := p.Conn(ctx)
		if err != nil {
			return err
		}
		waits[caller.ID] = time.Since(start)
		return errors.Join(sleep(ctx, conn, b.work, caller.ID), conn.Close())
	})
	err := errors.Join(tally.Err, p.settle()) // dials that outlive the burst count too
	r.Set(finishColumn.Figure, load.Millis(tally.Elapsed))
	r.Set(longestColumn.Figure, load.Millis(slices.Max(waits)))
	r.Set(openedColumn.Figure, float64(c.dials.Load()))
	return err
}
