package experiments

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/testenv/relay"
)

const (
	outageConnections = 10
	outageRate        = 2000 // requests a second
	outageDeadline    = time.Second
	afterOutage       = 1200 * time.Millisecond // requests go on for this long
	dialsCurve        = "dials_by_second"
)

var (
	refusedColumn  = lab.Column{Figure: "refused", Title: "failures that say \"connection refused\"", Format: stats.Percent, Better: lab.Higher}
	failureColumn  = lab.Column{Figure: "failure_p50_ms", Title: "time to fail, p50", Format: stats.Milliseconds, Better: lab.Lower}
	recoveryColumn = lab.Column{Figure: "recovery_ms", Title: "first success after the outage", Format: stats.Milliseconds, Better: lab.Lower, Spread: true}
)

func init() {
	lab.Register(lab.Experiment{
		Name: "outage", Title: "Outage", Servers: onMySQL, Rounds: 3, Length: 5 * time.Second,
		Run: func(run *lab.Run) error {
			return run.Compare(trials("", func(who lab.Contender, r *lab.Round) error {
				link, err := relay.Start(run.Database.Addr)
				if err != nil {
					return err
				}
				defer link.Close()
				return withCountedPool(who, run.Database.Via(link.Addr()), outageConnections, outageConnections, func(p pool, c *connector) error {
					return measureOutage(p, c, link, r)
				})
			}, ours, tuned)...)
		},
		Columns: []lab.Column{dialsColumn, refusedColumn, failureColumn, recoveryColumn},
		Goals: func(r *result.Result) []lab.Goal {
			return []lab.Goal{
				goal(r, "", dialsColumn, lab.AtMost(100)),
				goal(r, "", refusedColumn, lab.AtLeast(1)),
				goal(r, "", recoveryColumn, lab.AtMost(1000)),
			}
		},
		Charts: oneChart("outage", "Dials while the server refuses connections", "10 connections, 2,000 requests a second", outagePanels),
	})
}

func measureOutage(p pool, c *connector, link *relay.Relay, r *lab.Round) error {
	trace := load.Trace(r.Number, outageRate, r.Length+afterOutage)
	link.Refuse()
	link.Reset()
	start := time.Now()

	var curve []result.Point
	var back time.Duration
	healed := make(chan error)
	go func() {
		const steps = 25
		for i := range steps + 1 {
			at := r.Length * time.Duration(i) / steps
			time.Sleep(at - time.Since(start))
			curve = append(curve, result.Point{X: at.Seconds(), Y: float64(c.dials.Load())})
		}
		back = time.Since(start)
		healed <- link.Heal()
	}()
	outcomes, err := load.Replay(start, trace, outageDeadline, func(ctx context.Context, a load.Arrival) error {
		return sleep(ctx, p, 0, a.Draw)
	})
	if err = errors.Join(err, <-healed); err != nil {
		return err
	}

	var failures, successes []float64
	var refused float64
	for _, o := range outcomes {
		switch {
		case o.Err == nil:
			successes = append(successes, load.Millis(o.End-back))
		case o.End < back:
			failures = append(failures, o.Latency())
			if errors.Is(o.Err, syscall.ECONNREFUSED) {
				refused++
			}
		}
	}
	if len(successes) == 0 {
		return errors.New("no request succeeded after the outage")
	}
	r.SetCurve(dialsCurve, curve)
	r.Set(dialsColumn.Figure, curve[len(curve)-1].Y)
	r.Set(refusedColumn.Figure, refused/float64(len(failures)))
	r.Set(failureColumn.Figure, stats.Median(failures))
	r.Set(recoveryColumn.Figure, stats.Percentile(successes, 0))
	return nil
}

func outagePanels(r *result.Result) []chart.Panel {
	panel := chart.Lines{Title: "dials so far", XLabel: "time since the outage began", XFormat: stats.Unit(" s"), YFormat: stats.Number}
	for _, who := range []lab.Contender{ours, tuned} {
		panel.Lines = append(panel.Lines, chart.Line{
			Label:  who.Name + ": " + stats.Number(median(r, "", who, dialsColumn)) + " dials",
			Color:  who.Color,
			Points: r.Row("", who.Name).Curve(dialsCurve, dialsColumn.Figure),
		})
	}
	return []chart.Panel{panel}
}
