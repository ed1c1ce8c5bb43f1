package experiments

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const lookupLoad = "1,000 callers on 50 connections, each looking up a row by its primary key"

func init() {
	lab.Register(lab.Experiment{
		Name: "lookup", Title: "Primary-key lookup", Servers: onMySQLFamily, Rounds: 5, Length: 700 * time.Millisecond,
		Run: func(run *lab.Run) error {
			return compareLookups(run, run.Database, ours, tuned, interpolated, handPrepared, defaults, limit)
		},
		Columns: throughputColumns,
		Goals: func(r *result.Result) []lab.Goal {
			return slices.Concat(
				leads(r, tuned, lab.AtLeast(2.2), lab.AtLeast(5)),
				leads(r, interpolated, lab.AtLeast(1.1), lab.AtLeast(3)),
				leads(r, handPrepared, lab.AtLeast(1), lab.AtLeast(3)),
				reportedLeads(defaults)(r),
				[]lab.Goal{{What: "rate, of the limit", Value: lead(r, "", limit, rateColumn), Target: lab.AtLeast(0.95), Format: stats.Percent}},
			)
		},
		Charts: lookupCharts,
	})
}

// compareLookups has the contenders reach the run's database as db.
func compareLookups(run *lab.Run, db server.Database, contenders ...lab.Contender) error {
	if err := createAccounts(run.Database); err != nil {
		return err
	}
	return run.Compare(trials("", func(who lab.Contender, r *lab.Round) error {
		return withFullPool(who, db, r, func(p pool) error { return measureLookups(who, p, r) })
	}, contenders...)...)
}

func measureLookups(who lab.Contender, p pool, r *lab.Round) error {
	ctx := context.Background()
	switch who {
	case handPrepared:
		stmt, err := p.PrepareContext(ctx, lookupQuery)
		if err != nil {
			return err
		}
		request := lookups(func(_ *load.Caller, id int) *sql.Row { return stmt.QueryRowContext(ctx, id) })
		return errors.Join(steady(who, r, request), stmt.Close())
	case limit:
		conns, err := p.lender().hold(connections)
		if err != nil {
			return err
		}
		stmts := make([]*sql.Stmt, len(conns))
		for i, conn := range conns {
			if stmts[i], err = conn.PrepareContext(ctx, lookupQuery); err != nil {
				return err
			}
		}
		request := lookups(func(c *load.Caller, id int) *sql.Row { return stmts[c.ID].QueryRowContext(ctx, id) })
		return errors.Join(steady(who, r, request), p.lender().releaseAll(conns))
	}
	return steady(who, r, plainLookups(p, lookupQuery))
}

func plainLookups(q rowQuerier, query string) load.Request {
	return lookups(func(_ *load.Caller, id int) *sql.Row { return q.QueryRowContext(context.Background(), query, id) })
}

// lookupCharts returns the chart for the README, which compares the pools alone.
func lookupCharts(results []*result.Result) []chart.Chart {
	var pools []*result.Result
	for _, r := range results {
		pools = append(pools, only(r, func(row result.Row) bool { return row.Contender != limit.Name && row.Contender != defaults.Name }))
	}
	rate, tail := rateColumn, p99Column
	rate.Title, tail.Title = "queries a second (more is better)", "p99 latency (less is better)"
	return []chart.Chart{throughputChart("lookup", "sqlpool beside database/sql", lookupLoad, pools, rate, tail)}
}
