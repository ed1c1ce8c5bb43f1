package experiments

import (
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

var (
	sizeColumn    = lab.Column{Figure: "connections", Title: "connections, half of them in use", Format: stats.Number}
	waitersColumn = lab.Column{Figure: "waiters", Title: "waiters for 8 connections", Format: stats.Number}

	bySize    = []spin{ofSize(10), ofSize(100), ofSize(1000), ofSize(10_000)}
	byWaiters = []spin{withWaiters(10), withWaiters(1000), withWaiters(10_000), withWaiters(100_000)}
)

func ofSize(n int) spin {
	return spin{stats.Number(float64(n)) + " connections", rotate, 1, n, borrowers}
}

func withWaiters(n int) spin { return spin{waiters(n), borrow, 8 + n, 8, borrowers} }

func init() {
	lab.Register(lab.Experiment{
		Name: "scaling", Title: "Large pools and long queues", Rounds: 3, Length: 150 * time.Millisecond, Last: true,
		Run: func(run *lab.Run) error {
			if err := compareSpins(run, bySize); err != nil {
				return err
			}
			return compareSpins(run, byWaiters)
		},
		Columns: []lab.Column{timeColumn, stepCPUColumn},
		Goals: func(r *result.Result) (goals []lab.Goal) {
			for _, spins := range [][]spin{bySize, byWaiters} {
				small, large := spins[0].name, spins[len(spins)-1].name
				growth := median(r, large, ours, timeColumn) / median(r, small, ours, timeColumn)
				goals = append(goals, ratioGoal("time, "+large+" against "+small, growth, lab.AtMost(flat)))
			}
			return goals
		},
		Charts: oneChart("scaling", "Large pools and long queues", "Time to borrow and give back a connection, on a no-op driver",
			func(r *result.Result) []chart.Panel {
				return []chart.Panel{scalingPanel(r, bySize, sizeColumn), scalingPanel(r, byWaiters, waitersColumn)}
			}),
	})
}

func scalingPanel(r *result.Result, spins []spin, x lab.Column) chart.Lines {
	panel := lines(only(r, func(row result.Row) bool {
		return slices.ContainsFunc(spins, func(s spin) bool { return s.name == row.Case })
	}), x, timeColumn, borrowers...)
	panel.LogX, panel.YFormat = true, stats.Nanoseconds
	return panel
}
