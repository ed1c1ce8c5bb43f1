package sqlpool_test

import (
	"math"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

func TestABadServerShareIsRefusedByName(t *testing.T) {
	simulateEach(t, map[string]sqlpool.Config{
		"negative":            {Dialect: sqlpool.DialectMySQL, ServerShare: -0.1},
		"a percentage":        {Dialect: sqlpool.DialectMySQL, ServerShare: 75},
		"not a number":        {Dialect: sqlpool.DialectMySQL, ServerShare: math.NaN()},
		"transaction pooling": {Dialect: sqlpool.DialectPostgres, ServerShare: 0.5, TransactionPooling: true},
		"no server":           {Dialect: sqlpool.DialectSQLite, ServerShare: 0.5},
		"unknown driver":      {ServerShare: 0.5},
	}, func(r *rig, cfg sqlpool.Config) {
		r.ErrorContains(errOf(sqlpool.New(r.fake, cfg)), "Config.ServerShare")
	})
}

func TestServerShareBoundsThePoolFromItsFirstDial(t *testing.T) {
	type shareCase struct {
		share           float64
		server, account int64
		want            int
	}
	simulateEachOnMySQL(t, map[string]shareCase{
		"one of six":          {0.75 / 6, 80, 0, 10},
		"inexact":             {0.29, 100, 0, 29},
		"rounded down":        {0.1, 19, 0, 1},
		"never none":          {0.001, 80, 0, 1},
		"the account's limit": {0.5, 80, 8, 4},
		"within MaxOpen":      {1, 80, 0, 50},
	}, func(r *mysqlRig, c shareCase) {
		r.maxConnections.Store(c.server)
		r.accountLimit.Store(c.account)
		r.fake.On(fakedb.Connect, fakedb.Delay(ms))
		r.open(sqlpool.Config{MaxOpen: 50, MinIdle: 5, ServerShare: c.share})
		r.requestN(60)
		sleep(time.Second)
		r.Equal(c.want, r.counts().Dials)
		r.Equal(c.want, r.stats().MaxOpenConnections)
		r.Equal(50, r.pool.Config().MaxOpen)
		r.Empty(r.logs.with(""))
	})
}

func TestServerShareFollowsTheServerUnderLoad(t *testing.T) {
	simulateMySQL(t, func(r *mysqlRig) {
		r.maxConnections.Store(8)
		r.fake.On(fakedb.Exec, fakedb.Delay(200*ms))
		r.open(sqlpool.Config{ServerShare: 0.5, CheckInterval: 2 * time.Second})
		load := background(func() error {
			together(10, 0, func(int) error {
				for r.ctx.Err() == nil {
					_, _ = r.db.ExecContext(r.ctx, write)
				}
				return nil
			})
			return nil
		})
		r.t.Cleanup(func() { <-load.done })
		for _, limit := range []int{8, 16, 4, 12} {
			r.maxConnections.Store(int64(limit))
			sleep(3 * time.Second)
			r.Equal(limit/2, r.counts().Live)
		}
		r.Zero(r.stats().Timeouts)
	})
}

func TestServerShareFollowsTheServerWhileIdle(t *testing.T) {
	simulateEachOnMySQL(t, map[string]sqlpool.Config{
		"by default":       {},
		"with no patrol":   {CheckInterval: off},
		"with a slow ping": {CheckInterval: time.Hour},
	}, func(r *mysqlRig, cfg sqlpool.Config) {
		cfg.ServerShare = 0.5
		r.open(cfg)
		r.fill(6)
		r.maxConnections.Store(4)
		sleep(32 * time.Second)
		r.Equal(2, r.counts().Live)
		sleep(32 * time.Second)
		r.Zero(r.counts().Live, "asking the server is no use of a connection")
	})
}

func TestOldSessionsDoNotUndoAChangeToTheAccountsLimit(t *testing.T) {
	simulateMySQL(t, func(r *mysqlRig) {
		r.fake.Respond(func(call fakedb.Call) []fakedb.Table {
			r.accountLimit.Store([]int64{1: 40, 2: 20}[call.Conn.ID()]) // as it was at each one's login
			return nil
		})
		r.open(sqlpool.Config{ServerShare: 0.5})
		r.acquireN(2)[0].Release()
		sleep(40 * time.Second)
		r.Equal(10, r.stats().MaxOpenConnections)
	})
}

func TestServerShareGivesWayToMaxOpenIfTheServerDoesNotTell(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MaxOpen: 4, ServerShare: 0.01})
		r.fill(4)
		r.Len(r.logs.with("ServerShare has no effect"), 1)
	})
}

func TestMaxOpenAboveMostOfTheServerIsWarnedOfOnce(t *testing.T) {
	type warningCase struct{ maxOpen, warnings int }
	simulateEachOnMySQL(t, map[string]warningCase{"80%": {64, 0}, "above": {65, 1}, "no limit": {off, 1}}, func(r *mysqlRig, c warningCase) {
		r.maxConnections.Store(80)
		r.open(sqlpool.Config{MaxOpen: c.maxOpen})
		for range 2 {
			r.fill(3)
			sleep(time.Hour)
		}
		r.Len(r.logs.with("server_limit=80"), c.warnings)
	})
}
