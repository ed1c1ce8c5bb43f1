package experiments

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

var postgresLookup = strings.Replace(lookupQuery, "?", "$1", 1)

func init() {
	sameRate, shorterTail := lab.AtLeast(0.95), lab.Above(1)
	lab.Register(lab.Experiment{
		Name: "postgres", Title: "PostgreSQL", Servers: []server.Kind{server.Postgres}, Rounds: 5, Length: 700 * time.Millisecond,
		Run: func(run *lab.Run) error {
			if err := createAccounts(run.Database, "ANALYZE accounts"); err != nil {
				return err
			}
			return run.Compare(trials("", func(who lab.Contender, r *lab.Round) error {
				return measurePostgres(who, run.Database, r)
			}, ours, tuned, pgxPool)...)
		},
		Columns: throughputColumns,
		Goals: func(r *result.Result) []lab.Goal {
			return slices.Concat(leads(r, tuned, sameRate, shorterTail), leads(r, pgxPool, sameRate, shorterTail))
		},
		Charts: throughputCharts("postgres", "Lookup on PostgreSQL with pgx", lookupLoad),
	})
}

func measurePostgres(who lab.Contender, db server.Database, r *lab.Round) error {
	// PostgreSQL keeps no peak. No pool here closes a connection during a round, so the count at its end is the peak.
	measure := func(request load.Request) error {
		var peak float64
		err := errors.Join(steady(who, r, request),
			db.Server.Admin().QueryRow("SELECT count(*) FROM pg_stat_activity WHERE usename = $1", db.User).Scan(&peak))
		r.Set(peakColumn.Figure, peak)
		return err
	}
	cfg, err := pgxpool.ParseConfig(db.DSN("pool_max_conns=" + strconv.Itoa(connections)))
	if err != nil {
		return err
	}
	if who != pgxPool {
		return withPool(who, stdlib.GetConnector(*cfg.ConnConfig), connections, connections, func(p pool) error {
			return measure(plainLookups(p, postgresLookup))
		})
	}

	ctx := context.Background()
	p, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := (lender[*pgxpool.Conn]{p.Acquire, func(c *pgxpool.Conn) error { c.Release(); return nil }}).fill(connections); err != nil {
		return err
	}
	return measure(lookups(func(_ *load.Caller, id int) pgx.Row { return p.QueryRow(ctx, postgresLookup, id) }))
}
