package experiments

import (
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

func init() {
	const multiple = 3
	mix := sleepLoad{
		statements: append(slices.Repeat([]time.Duration{5 * time.Millisecond}, 9), 200*time.Millisecond),
		deadline:   250 * time.Millisecond,
	}
	inCase := offered(multiple)
	lab.Register(lab.Experiment{
		Name: "mixed", Title: "Overload with fast and slow statements", Servers: onMySQL, Rounds: 3, Length: 3 * time.Second,
		Run:     func(run *lab.Run) error { return mix.compare(run, multiple) },
		Columns: []lab.Column{successColumn, busyColumn, slowestColumn, dialRateColumn, p50Column},
		Goals: func(r *result.Result) []lab.Goal {
			return []lab.Goal{
				ratioGoal("useful connection time, against database/sql", lead(r, inCase, tuned, busyColumn), lab.Above(1)),
				{What: "dials, of database/sql's", Value: 1 / lead(r, inCase, tuned, dialRateColumn), Target: lab.AtMost(0.2), Format: stats.Percent},
			}
		},
		Charts: oneChart("mixed", "Overload with fast and slow statements",
			"10 connections, 90% 5 ms and 10% 200 ms statements, 250 ms deadlines, offered 3× capacity",
			func(r *result.Result) []chart.Panel {
				return barRow(r, inCase, busyColumn, slowestColumn, dialRateColumn)
			}),
	})
}
