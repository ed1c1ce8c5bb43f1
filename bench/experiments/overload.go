package experiments

import (
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
)

func init() {
	uniform := sleepLoad{statements: []time.Duration{20 * time.Millisecond}, deadline: 100 * time.Millisecond}
	multiples := []float64{2, 5}
	lab.Register(lab.Experiment{
		Name: "overload", Title: "Overload", Servers: onMySQL, Rounds: 3, Length: 2 * time.Second,
		Run:     func(run *lab.Run) error { return uniform.compare(run, multiples...) },
		Columns: []lab.Column{successColumn, usefulColumn, dialRateColumn, p50Column, p99Column},
		Goals: func(r *result.Result) (goals []lab.Goal) {
			for _, m := range multiples {
				goals = append(goals, goal(r, offered(m), usefulColumn, lab.AtLeast(0.97)), goal(r, offered(m), dialRateColumn, lab.AtMost(50)))
			}
			return goals
		},
	})
	lab.Register(lab.Experiment{
		Name: "sweep", Title: "Useful work against offered load", Servers: onMySQL, Rounds: 3, Length: 600 * time.Millisecond,
		Run:     func(run *lab.Run) error { return uniform.compare(run, 0.5, 1, 1.5, 3, 6) },
		Columns: []lab.Column{successColumn, usefulColumn, dialRateColumn},
		Charts: oneChart("sweep", "Useful work against offered load", "10 connections, 20 ms statements, 100 ms deadlines",
			func(r *result.Result) []chart.Panel {
				return []chart.Panel{lines(r, offeredColumn, usefulColumn, ours, tuned), lines(r, offeredColumn, dialRateColumn, ours, tuned)}
			}),
	})
}
