package experiments

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func init() {
	const one, ten = "1 query a request", "10 queries a request"
	lab.Register(lab.Experiment{
		Name: "nopool", Title: "Against no pool", Servers: onMySQLFamily, Rounds: 3, Length: 500 * time.Millisecond,
		Run: func(run *lab.Run) error {
			if err := createAccounts(run.Database); err != nil {
				return err
			}
			return run.Compare(append(
				trials(one, requestsOf(1, run.Database), ours, noPool),
				trials(ten, requestsOf(10, run.Database), ours, noPool, perRequest)...)...)
		},
		Columns: throughputColumns,
		Goals: func(r *result.Result) []lab.Goal {
			return []lab.Goal{
				ratioGoal(within(one, "rate, against no pool"), lead(r, one, noPool, rateColumn), lab.AtLeast(7.8)),
				ratioGoal(within(ten, "rate, against no pool"), lead(r, ten, noPool, rateColumn), lab.AtLeast(7.8)),
				ratioGoal(within(ten, "rate, against "+perRequest.Name), lead(r, ten, perRequest, rateColumn), lab.Target{}),
			}
		},
	})
}

// requestsOf measures requests of several lookups. Without a pool, one may outlast the round, so all are waited for.
func requestsOf(queries int, db server.Database) func(lab.Contender, *lab.Round) error {
	return func(who lab.Contender, r *lab.Round) error {
		loop := load.Loop{Callers: callers, Seed: r.Number}
		if r.Number == 0 {
			loop.Callers = connections
		}
		measure := func(request load.Request) error { return setThroughput(r, loop.Burst(r.Length, request)) }
		if who == ours {
			return withFullPool(who, db, r, func(p pool) error { return measure(repeat(queries, plainLookups(p, lookupQuery))) })
		}

		c, err := throughputConnector(who, db)
		if err != nil {
			return err
		}
		unpooled := sql.OpenDB(c)
		unpooled.SetMaxIdleConns(0)
		request := repeat(queries, onNewConnection(unpooled, 1))
		if who == perRequest {
			request = onNewConnection(unpooled, queries)
		}
		return watchPeak(db.Server.Admin(), r, func() error { return errors.Join(measure(limited(request)), unpooled.Close()) })
	}
}

func onNewConnection(unpooled *sql.DB, queries int) load.Request {
	return func(c *load.Caller) error {
		conn, err := unpooled.Conn(context.Background())
		if err != nil {
			return err
		}
		return errors.Join(repeat(queries, plainLookups(conn, lookupQuery))(c), conn.Close())
	}
}

// limited lets no more requests run at once than a pool has connections.
func limited(request load.Request) load.Request {
	slots := make(chan struct{}, connections)
	return func(c *load.Caller) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		return request(c)
	}
}

func repeat(n int, request load.Request) load.Request {
	return func(c *load.Caller) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = request(c)
		}
		return err
	}
}
