package experiments

import (
	"context"
	"database/sql"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

type rowQuerier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// sleep keeps a connection busy on the server for d, and checks that the answer is to this call and was not cut short.
func sleep(ctx context.Context, q rowQuerier, d time.Duration, token int) error {
	var got int
	if err := q.QueryRowContext(ctx, "SELECT SLEEP(?) + ?", d.Seconds(), token).Scan(&got); err != nil {
		return err
	}
	return load.Check(got, token)
}

// sleepLoad is an open-loop load of statements that sleep on the server, sent to a small pool with a deadline.
type sleepLoad struct {
	statements []time.Duration // each is as likely as the next
	deadline   time.Duration
}

const (
	sleepConnections = 10
	dialsWindow      = 5 * time.Second // dials are scaled to it, whatever the length of a round
)

var (
	offeredColumn  = lab.Column{Figure: "offered", Title: "offered load, as a multiple of capacity", Format: stats.Times}
	successColumn  = lab.Column{Figure: "successes_per_s", Title: "successes/s", Format: stats.Number, Better: lab.Higher, Spread: true}
	usefulColumn   = lab.Column{Figure: "useful", Title: "useful work, of capacity", Format: stats.Percent}
	busyColumn     = lab.Column{Figure: "useful_time", Title: "useful connection time", Format: stats.Percent, Better: lab.Higher}
	slowestColumn  = lab.Column{Figure: "slow_succeeded", Title: "slow calls that succeed", Format: stats.Percent, Better: lab.Higher}
	dialRateColumn = lab.Column{Figure: "dials_in_5s", Title: "dials in 5 s", Format: stats.Number, Better: lab.Lower}
)

// compare measures the capacity, and then replays traces at multiples of it against sqlpool and database/sql.
func (s sleepLoad) compare(run *lab.Run, multiples ...float64) error {
	row, err := run.Calibrate(lab.Trial{Case: "capacity", Contender: limit, Measure: func(r *lab.Round) error {
		return withCountedPool(limit, run.Database, sleepConnections, sleepConnections, func(p pool, _ *connector) error {
			return s.measureCapacity(p, r)
		})
	}})
	if err != nil {
		return err
	}
	capacity := row.Median(successColumn.Figure)
	var list []lab.Trial
	for _, multiple := range multiples {
		list = append(list, trials(offered(multiple), func(who lab.Contender, r *lab.Round) error {
			return withCountedPool(who, run.Database, sleepConnections, sleepConnections, func(p pool, c *connector) error {
				return s.replay(p, c, r, capacity, multiple)
			})
		}, ours, tuned)...)
	}
	return run.Compare(list...)
}

func offered(multiple float64) string { return "offered " + stats.Times(multiple) }

// measureCapacity has one caller for each connection go through the statements, with no deadline and no waiting.
func (s sleepLoad) measureCapacity(p pool, r *lab.Round) error {
	tally := load.Loop{Callers: sleepConnections}.Burst(r.Length/5, func(c *load.Caller) error {
		for _, d := range s.statements {
			if err := sleep(context.Background(), p, d, c.ID); err != nil {
				return err
			}
		}
		return nil
	})
	r.Set(successColumn.Figure, float64(sleepConnections*len(s.statements))*1000/stats.Mean(tally.Latencies))
	return tally.Err
}

func (s sleepLoad) statement(a load.Arrival) time.Duration {
	return s.statements[a.Draw%len(s.statements)]
}

func (s sleepLoad) replay(p pool, c *connector, r *lab.Round, capacity, multiple float64) error {
	// The queue needs a deadline's time to build up. Only what ends after that, and while calls still arrive, counts.
	from, until := s.deadline, s.deadline+r.Length
	trace := load.Trace(r.Number, capacity*multiple, until)
	start, dials := time.Now(), make(chan int64, 2)
	for _, at := range []time.Duration{from, until} {
		time.AfterFunc(at, func() { dials <- c.dials.Load() })
	}
	outcomes, err := load.Replay(start, trace, s.deadline, func(ctx context.Context, a load.Arrival) error {
		return sleep(ctx, p, s.statement(a), a.Draw)
	})
	if err != nil {
		return err
	}

	var latencies []float64
	var useful time.Duration
	var slow, slowSucceeded float64
	for _, o := range outcomes {
		if o.End < from || o.End >= until {
			continue
		}
		d := s.statement(o.Arrival)
		isSlow := d > s.statements[0]
		if isSlow {
			slow++
		}
		if o.Err == nil {
			latencies, useful = append(latencies, o.Latency()), useful+d
			if isSlow {
				slowSucceeded++
			}
		}
	}
	rate, dialsBefore := float64(len(latencies))/r.Length.Seconds(), <-dials
	r.Set(offeredColumn.Figure, multiple)
	r.Set(successColumn.Figure, rate)
	r.Set(usefulColumn.Figure, rate/capacity)
	r.Set(busyColumn.Figure, useful.Seconds()/(sleepConnections*r.Length.Seconds()))
	r.Set(slowestColumn.Figure, slowSucceeded/slow)
	r.Set(dialRateColumn.Figure, float64(<-dials-dialsBefore)*dialsWindow.Seconds()/r.Length.Seconds())
	setLatencies(r, latencies)
	return nil
}
