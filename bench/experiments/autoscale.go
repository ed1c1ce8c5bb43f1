package experiments

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/autoscale/sim"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const (
	autoscaleMaxOpen = 200
	autoscaleCallers = 250

	contendedCase, simulatedCase     = "a contended row", "a simulated server"
	limitCurve, rateCurve, bestCurve = "limit", "per_s", "best_per_s"
)

var (
	autoscaled = lab.NewContender("sqlpool, Autoscale", 0x0b62c4, lab.Ours)
	fixedSizes = []int{1, 2, 4, 8, 16, 50, autoscaleMaxOpen}

	settledRateColumn = lab.Column{Figure: "per_s", Title: "completed/s", Format: stats.Number}
	meanLimitColumn   = lab.Column{Figure: "limit", Title: "mean limit", Format: stats.Number}
	churnColumn       = lab.Column{Figure: "dials_per_s", Title: "dials/s", Format: stats.Number}

	simulatedServer = sim.Server{
		Shape: sim.Collapse(0.5), Knees: []int{20, 100, 4, 40}, Phase: 45 * time.Second, Service: 20 * time.Millisecond, Scatter: 0.5,
	}
)

func fixedAt(size int) lab.Contender {
	return lab.NewContender(fmt.Sprint("fixed at ", size), 0xa6a6a6, lab.Yardstick)
}

func init() {
	lab.Register(lab.Experiment{
		Name: "autoscale", Title: "Autoscale", Servers: []server.Kind{server.Postgres}, Rounds: 1, Length: 24 * time.Second,
		Run:     compareSizes,
		Columns: []lab.Column{settledRateColumn, meanLimitColumn, churnColumn},
		Goals: func(r *result.Result) []lab.Goal {
			const what = "throughput, of the best fixed size's"
			_, best := bestFixedSize(r)
			return []lab.Goal{
				ratioGoal(within(contendedCase, what), median(r, contendedCase, autoscaled, settledRateColumn)/best, lab.AtLeast(0.9)),
				ratioGoal(within(simulatedCase, what+", in the worst phase"), r.Row(simulatedCase, autoscaled.Name).Median("worst"), lab.AtLeast(0.9)),
			}
		},
		Charts: func(results []*result.Result) []chart.Chart {
			r := results[0]
			return []chart.Chart{{
				Name: "autoscale", Title: "Autoscale, with MaxOpen 200 and 250 callers",
				Subtitle: "Above, a model that slows down past N queries at once. Below, transactions on one row, " + r.ServerLabel(),
				Rows:     [][]chart.Panel{simulatedPanels(r), contendedPanels(r)},
			}}
		},
	})
}

func compareSizes(run *lab.Run) error {
	list := []lab.Trial{
		{Case: simulatedCase, Contender: autoscaled, Measure: simulateAutoscale},
		{Case: contendedCase, Contender: autoscaled, Measure: func(r *lab.Round) error {
			return contend(run.Database, sqlpool.Config{MaxOpen: autoscaleMaxOpen, Autoscale: true}, r.Length, r)
		}},
	}
	for _, size := range fixedSizes {
		list = append(list, lab.Trial{Case: contendedCase, Contender: fixedAt(size), Measure: func(r *lab.Round) error {
			return contend(run.Database, sqlpool.Config{MaxOpen: size}, r.Length/6, r)
		}})
	}
	return run.Compare(list...)
}

// contend has every caller add to one row, in a transaction, and takes its figures from the second half of length.
func contend(db server.Database, cfg sqlpool.Config, length time.Duration, r *lab.Round) (err error) {
	cfg.Logger = config(ours, nil, 0).Logger
	p, err := sqlpool.Open(db.Driver, db.DSN(), cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	if _, err := p.DB().Exec("DROP TABLE IF EXISTS hot; CREATE TABLE hot (id INT PRIMARY KEY, n BIGINT); INSERT INTO hot VALUES (1, 0)"); err != nil {
		return err
	}

	var done atomic.Int64
	var over atomic.Bool
	tally := make(chan load.Tally)
	go func() {
		tally <- load.Loop{Callers: autoscaleCallers}.Repeat(1, func(*load.Caller) error {
			for ; !over.Load(); done.Add(1) {
				if err := addToHotRow(p); err != nil {
					return err
				}
			}
			return nil
		})
	}()
	watchPool(p, &done, length, r)
	over.Store(true)

	var total int64
	if err := errors.Join((<-tally).Err, p.DB().QueryRow("SELECT n FROM hot").Scan(&total)); err != nil {
		return err
	}
	return load.Check(total, done.Load())
}

func addToHotRow(p *sqlpool.Pool) error {
	tx, err := p.DB().Begin()
	if err != nil {
		return err
	}
	if _, err := tx.Exec("UPDATE hot SET n = n + 1 WHERE id = 1"); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func watchPool(p *sqlpool.Pool, done *atomic.Int64, length time.Duration, r *lab.Round) {
	const steps = 60
	type reading struct{ at, done, dials float64 }
	var limits, rates []result.Point
	var lateLimits []float64
	var half, last reading
	start := time.Now()
	for i := 1; i <= steps; i++ {
		time.Sleep(length*time.Duration(i)/steps - time.Since(start))
		s := p.Stats()
		now := reading{time.Since(start).Seconds(), float64(done.Load()), float64(s.Dials)}
		limits = append(limits, result.Point{X: now.at, Y: float64(s.MaxOpenConnections)})
		rates = append(rates, result.Point{X: now.at, Y: (now.done - last.done) / (now.at - last.at)})
		if last = now; i <= steps/2 {
			half = now
		} else {
			lateLimits = append(lateLimits, float64(s.MaxOpenConnections))
		}
	}
	if p.Config().Autoscale {
		r.SetCurve(limitCurve, limits)
		r.SetCurve(rateCurve, rates)
	}
	r.Set(settledRateColumn.Figure, (last.done-half.done)/(last.at-half.at))
	r.Set(meanLimitColumn.Figure, stats.Mean(lateLimits))
	r.Set(churnColumn.Figure, (last.dials-half.dials)/(last.at-half.at))
}

// simulateAutoscale runs the pool's controller against a model, in the model's time. Its figures leave out the
// first 30 s of each phase.
func simulateAutoscale(r *lab.Round) error {
	const grace = 30
	seconds := sim.Scenario{Server: simulatedServer, MaxOpen: autoscaleMaxOpen, Callers: autoscaleCallers, Wobble: 0.03, Seed: uint64(r.Number)}.Run()
	phase, worst := int(simulatedServer.Phase.Seconds()), math.Inf(1)
	var limits, rates, best []result.Point
	var lateRates, lateLimits, lateDials []float64
	var done, possible float64
	for i, s := range seconds {
		x := float64(i + 1)
		limits, rates = append(limits, result.Point{X: x, Y: s.Limit}), append(rates, result.Point{X: x, Y: s.Done})
		best = append(best, result.Point{X: x, Y: s.Possible})
		if i%phase >= grace {
			done, possible = done+s.Done, possible+s.Possible
			lateRates, lateLimits, lateDials = append(lateRates, s.Done), append(lateLimits, s.Limit), append(lateDials, float64(s.Dials))
		}
		if i%phase == phase-1 {
			worst, done, possible = min(worst, done/possible), 0, 0
		}
	}
	r.SetCurve(limitCurve, limits)
	r.SetCurve(rateCurve, rates)
	r.SetCurve(bestCurve, best)
	r.Set("worst", worst)
	r.Set(settledRateColumn.Figure, stats.Mean(lateRates))
	r.Set(meanLimitColumn.Figure, stats.Mean(lateLimits))
	r.Set(churnColumn.Figure, stats.Mean(lateDials))
	return nil
}

func bestFixedSize(r *result.Result) (size int, rate float64) {
	for _, n := range fixedSizes {
		if got := median(r, contendedCase, fixedAt(n), settledRateColumn); got > rate {
			size, rate = n, got
		}
	}
	return size, rate
}

// overTime plots one of Autoscale's curves above its yardsticks.
func overTime(r *result.Result, inCase, curve, title string, yardsticks ...chart.Line) chart.Panel {
	own := chart.Line{Label: "Autoscale", Color: autoscaled.Color, Points: r.Row(inCase, autoscaled.Name).Curve(curve, settledRateColumn.Figure)}
	return chart.Lines{Title: title, XLabel: "time", XFormat: stats.Unit(" s"), YFormat: stats.Number, Lines: append([]chart.Line{own}, yardsticks...)}
}

func level(from, to, y float64) []result.Point { return []result.Point{{X: from, Y: y}, {X: to, Y: y}} }

func simulatedPanels(r *result.Result) []chart.Panel {
	knee := chart.Line{Label: "N", Color: limit.Color}
	for i, n := range simulatedServer.Knees {
		phase := simulatedServer.Phase.Seconds()
		knee.Points = append(knee.Points, level(float64(i)*phase, float64(i+1)*phase, float64(n))...)
	}
	best := chart.Line{Label: "best fixed size", Color: limit.Color, Points: r.Row(simulatedCase, autoscaled.Name).Curve(bestCurve, settledRateColumn.Figure)}
	return []chart.Panel{overTime(r, simulatedCase, limitCurve, "simulated: limit", knee), overTime(r, simulatedCase, rateCurve, "simulated: queries/s", best)}
}

func contendedPanels(r *result.Result) []chart.Panel {
	var end float64
	for _, point := range r.Row(contendedCase, autoscaled.Name).Curve(rateCurve, settledRateColumn.Figure) {
		end = point.X
	}
	size, rate := bestFixedSize(r)
	largest := fixedAt(autoscaleMaxOpen)
	return []chart.Panel{
		overTime(r, contendedCase, limitCurve, "contended row: limit", chart.Line{Label: "best fixed size", Color: limit.Color, Points: level(0, end, float64(size))}),
		overTime(r, contendedCase, rateCurve, "contended row: transactions/s",
			chart.Line{Label: fixedAt(size).Name, Color: limit.Color, Points: level(0, end, rate)},
			chart.Line{Label: largest.Name, Color: tuned.Color, Points: level(0, end, median(r, contendedCase, largest, settledRateColumn))}),
	}
}
