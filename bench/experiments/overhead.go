package experiments

import (
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
)

var (
	borrowers = []lab.Contender{ours, tuned, puddlePool}

	borrowAlone   = spin{"borrow, 1 goroutine", borrow, 1, 8, borrowers}
	borrowCrowded = spin{"borrow, 1,000 goroutines", borrow, 1000, 8, borrowers}
	execAlone     = spin{"Exec", exec, 1, 8, []lab.Contender{ours, oursGeneric, tuned}}
	execArgsAlone = spin{"Exec with an argument", execWithArgs, 1, 8, execAlone.contenders}

	overheadSpins = []spin{borrowAlone, borrowCrowded, execAlone, execArgsAlone}
)

func init() {
	lab.Register(lab.Experiment{
		Name: "overhead", Title: "The pool's own cost", Rounds: 7, Length: 150 * time.Millisecond,
		Run:     func(run *lab.Run) error { return compareSpins(run, overheadSpins) },
		Columns: spinColumns,
		Goals:   overheadGoals,
		Charts: func(results []*result.Result) []chart.Chart {
			c := chart.Chart{Name: "overhead", Title: "The pool's own cost", Subtitle: "Time for one operation on a no-op driver, 8 connections (less is better)"}
			for _, row := range [][]spin{{borrowAlone, borrowCrowded}, {execAlone, execArgsAlone}} {
				var panels []chart.Panel
				for _, s := range row {
					panel := bars(results[0], s.name, timeColumn)
					panel.Title, panel.Max = s.name, largest(results, timeColumn)
					panels = append(panels, panel)
				}
				c.Rows = append(c.Rows, panels)
			}
			return []chart.Chart{c}
		},
	})
}

func overheadGoals(r *result.Result) []lab.Goal {
	rate := func(s spin, peer lab.Contender, least float64) lab.Goal {
		return ratioGoal(within(s.name, "rate, against "+peer.Name), lead(r, s.name, peer, timeColumn), lab.AtLeast(least))
	}
	cost := func(s spin, who lab.Contender, what string, target lab.Target) lab.Goal {
		return ratioGoal(within(s.name, what), median(r, s.name, who, timeColumn)/median(r, s.name, tuned, timeColumn), target)
	}
	return []lab.Goal{
		rate(borrowAlone, tuned, 1.3),
		rate(borrowAlone, puddlePool, 1),
		goal(r, borrowAlone.name, allocsColumn, lab.AtMost(1)),
		rate(borrowCrowded, tuned, 1.5),
		rate(borrowCrowded, puddlePool, 1.5),
		cost(execAlone, ours, "time, of database/sql's", lab.AtMost(1.5)),
		cost(execAlone, oursGeneric, "the same, generic dialect", lab.Target{}),
		cost(execArgsAlone, ours, "time, of database/sql's", lab.Target{}),
	}
}
