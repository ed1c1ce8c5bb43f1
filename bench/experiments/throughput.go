package experiments

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// The closed-loop experiments on real servers share these.
const (
	callers     = 1000
	connections = 50
	ramp        = 100 * time.Millisecond // for the queue to form and statements to be prepared
)

var (
	rateColumn   = lab.Column{Figure: "per_s", Title: "requests/s", Format: stats.Number, Better: lab.Higher, Spread: true}
	peakColumn   = lab.Column{Figure: "peak_connections", Title: "peak connections", Format: stats.Number}
	errorsColumn = lab.Column{Figure: "errors", Title: "errors", Format: stats.Number, Better: lab.Lower}
	cpuColumn    = lab.Column{Figure: "cpu_us", Title: "client CPU", Format: stats.Microseconds}
	allocsColumn = lab.Column{Figure: "allocations", Title: "allocations", Format: stats.Number}
	hitsColumn   = lab.Column{Figure: "cache_hits", Title: "cache hits", Format: stats.Percent}

	throughputColumns = []lab.Column{rateColumn, p50Column, p99Column, peakColumn, errorsColumn, cpuColumn, allocsColumn, hitsColumn}
)

func setThroughput(r *lab.Round, t load.Tally) error {
	requests := float64(len(t.Latencies))
	r.Set(rateColumn.Figure, t.Rate())
	r.Set(errorsColumn.Figure, float64(t.Errors))
	r.Set(cpuColumn.Figure, 1000*load.Millis(t.Usage.CPU)/requests)
	r.Set(allocsColumn.Figure, t.Usage.Allocations/requests)
	setLatencies(r, t.Latencies)
	return t.Void()
}

// steady measures a contender's request under full load.
func steady(who lab.Contender, r *lab.Round, request load.Request) error {
	loop := load.Loop{Callers: callers, Seed: r.Number}
	if who == limit || r.Number == 0 {
		loop.Callers = connections
	}
	return setThroughput(r, loop.Steady(ramp, r.Length, request))
}

// throughputConnector returns the connector of a contender on MySQL or MariaDB. Every contender's sockets close with
// a reset, so that those which dial all the time neither run out of ports nor leave sockets in TIME_WAIT for the next.
func throughputConnector(who lab.Contender, db server.Database) (*connector, error) {
	var params []string
	if who == interpolated {
		params = []string{interpolateParams}
	}
	c, err := newConnector(db, params...)
	if err == nil {
		c.socket = func(conn *net.TCPConn) (net.Conn, error) { return conn, conn.SetLinger(0) }
	}
	return c, err
}

// withFullPool calls f with a contender's pool on MySQL or MariaDB, and records the server's peak connection count.
func withFullPool(who lab.Contender, db server.Database, r *lab.Round, f func(pool) error) error {
	c, err := throughputConnector(who, db)
	if err != nil {
		return err
	}
	return watchPeak(db.Server.Admin(), r, func() error {
		return withPool(who, c, connections, connections, func(p pool) error {
			err := f(p)
			if p.own != nil {
				s := p.own.Stats()
				r.Set(hitsColumn.Figure, float64(s.StatementHits)/float64(s.StatementHits+s.StatementMisses))
			}
			return err
		})
	})
}

// watchPeak calls f once the server has no other clients, and asks it afterwards how many it had at most.
func watchPeak(admin *sql.DB, r *lab.Round, f func() error) (err error) {
	ctx := context.Background()
	watcher, err := admin.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, watcher.Close()) }()
	others := func(counter string) (n int, err error) {
		err = watcher.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE '"+counter+"'").Scan(&counter, &n)
		return n - 1, err
	}
	err = eventually("the last contender's connections to end", func() (bool, error) {
		n, err := others("Threads_connected")
		return n == 0, err
	})
	if err != nil {
		return err
	}
	if _, err := watcher.ExecContext(ctx, "FLUSH STATUS"); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	peak, err := others("Max_used_connections")
	r.Set(peakColumn.Figure, float64(peak))
	return err
}

// leads returns sqlpool's lead over a peer in rate and in p99.
func leads(r *result.Result, peer lab.Contender, rate, tail lab.Target) []lab.Goal {
	return []lab.Goal{
		ratioGoal("rate, against "+peer.Name, lead(r, "", peer, rateColumn), rate),
		ratioGoal("p99 lower, against "+peer.Name, lead(r, "", peer, p99Column), tail),
	}
}

// reportedLeads is the Goals of an experiment that has no targets.
func reportedLeads(peers ...lab.Contender) func(*result.Result) []lab.Goal {
	return func(r *result.Result) (goals []lab.Goal) {
		for _, peer := range peers {
			goals = append(goals, leads(r, peer, lab.Target{}, lab.Target{})...)
		}
		return goals
	}
}

// throughputChart has a row of panels for each server, all on one scale.
func throughputChart(name, title, subtitle string, results []*result.Result, columns ...lab.Column) chart.Chart {
	c := chart.Chart{Name: name, Title: title, Subtitle: subtitle, Rows: make([][]chart.Panel, len(results))}
	for i, column := range columns {
		for row, r := range results {
			panel := bars(r, "", column)
			panel.Max = largest(results, column)
			if i == 0 {
				panel.Heading = r.ServerLabel()
			}
			c.Rows[row] = append(c.Rows[row], panel)
		}
	}
	return c
}

func throughputCharts(name, title, subtitle string) func([]*result.Result) []chart.Chart {
	return func(results []*result.Result) []chart.Chart {
		return []chart.Chart{throughputChart(name, title, subtitle, results, rateColumn, p50Column, p99Column)}
	}
}
