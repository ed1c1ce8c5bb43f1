package experiments

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// loan is what a borrower does with its connection: one statement, so one round trip.
type loan struct {
	name       string
	extraTrips float64 // that sqlpool may spend on it
	use        func(ctx context.Context, conn *sql.Conn, token int) error
}

const (
	loanConnections = 8
	loansARound     = 10_000
)

var (
	tripsColumn    = lab.Column{Figure: "round_trips", Title: "round trips a borrow", Format: stats.Number}
	leftOverColumn = lab.Column{Figure: "connections_changed", Title: "connections left changed", Format: stats.Number, Better: lab.Lower}

	loans = []loan{
		{"clean", 0, echo("SELECT ", "")},
		{"sets the time zone", 1, func(ctx context.Context, conn *sql.Conn, _ int) error {
			_, err := conn.ExecContext(ctx, "SET time_zone = '+05:30'")
			return err
		}},
		{"assigns a user variable", 1, echo("SELECT @token := ", "")},
		{"calls a procedure", 1, echo("CALL echo(", ")")},
	}
)

func echo(before, after string) func(context.Context, *sql.Conn, int) error {
	return func(ctx context.Context, conn *sql.Conn, token int) error {
		var got int
		if err := conn.QueryRowContext(ctx, before+strconv.Itoa(token)+after).Scan(&got); err != nil {
			return err
		}
		return load.Check(got, token)
	}
}

func init() {
	rate := rateColumn
	rate.Title = "borrows/s"
	lab.Register(lab.Experiment{
		Name: "sessions", Title: "Restoring sessions", Servers: onMySQL, Rounds: 3,
		Run: func(run *lab.Run) error {
			if err := execAll(run.Database, "CREATE PROCEDURE echo(token INT) SELECT token"); err != nil {
				return err
			}
			var list []lab.Trial
			for _, l := range loans {
				list = append(list, trials(l.name, func(who lab.Contender, r *lab.Round) error { return l.measure(who, run.Database, r) }, ours, tuned)...)
			}
			return run.Compare(list...)
		},
		Columns: []lab.Column{tripsColumn, dialsColumn, leftOverColumn, rate},
		Goals: func(r *result.Result) (goals []lab.Goal) {
			for _, l := range loans {
				extra := median(r, l.name, ours, tripsColumn) - median(r, l.name, tuned, tripsColumn)
				goals = append(goals,
					lab.Goal{What: within(l.name, "extra round trips"), Value: extra, Target: lab.AtMost(l.extraTrips), Format: stats.Number},
					goal(r, l.name, dialsColumn, lab.AtMost(0)))
			}
			return goals
		},
	})
}

func (l loan) measure(who lab.Contender, db server.Database, r *lab.Round) error {
	c, err := newConnector(db)
	if err != nil {
		return err
	}
	var trips atomic.Int64
	c.socket = func(conn *net.TCPConn) (net.Conn, error) { return &tripCounter{TCPConn: conn, trips: &trips}, nil }
	each := loansARound / loanConnections
	if r.Number == 0 {
		each /= 10
	}
	return withPool(who, c, loanConnections, loanConnections, func(p pool) error {
		ctx := context.Background()
		trips.Store(0)
		c.dials.Store(0)
		tally := load.Loop{Callers: loanConnections, Seed: r.Number}.Repeat(each, func(caller *load.Caller) error {
			conn, err := p.Conn(ctx)
			if err != nil {
				return err
			}
			return errors.Join(l.use(ctx, conn, caller.Rand.IntN(1<<30)), conn.Close())
		})
		if err := errors.Join(tally.Err, p.settle()); err != nil {
			return err
		}
		// To two decimals, which leaves out what is done once for each connection.
		r.Set(tripsColumn.Figure, math.Round(100*float64(trips.Load())/float64(len(tally.Latencies)))/100)
		r.Set(dialsColumn.Figure, float64(c.dials.Load()))
		r.Set(rateColumn.Figure, tally.Rate())
		return countChanged(p, r)
	})
}

func countChanged(p pool, r *lab.Round) error {
	conns, err := p.lender().hold(loanConnections)
	if err != nil {
		return err
	}
	var total float64
	for _, conn := range conns {
		var changed float64
		row := conn.QueryRowContext(context.Background(), "SELECT @@SESSION.time_zone <> @@GLOBAL.time_zone OR @token IS NOT NULL")
		err = errors.Join(err, row.Scan(&changed), conn.Close())
		total += changed
	}
	r.Set(leftOverColumn.Figure, total)
	return err
}

// tripCounter counts each time that the client waits for an answer to what it has sent.
type tripCounter struct {
	*net.TCPConn
	trips *atomic.Int64
	sent  atomic.Bool
}

func (c *tripCounter) Write(p []byte) (int, error) {
	c.sent.Store(true)
	return c.TCPConn.Write(p)
}

func (c *tripCounter) Read(p []byte) (int, error) {
	if c.sent.Swap(false) {
		c.trips.Add(1)
	}
	return c.TCPConn.Read(p)
}
