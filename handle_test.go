package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

func TestTheDBHoldsAConnectionOnlyWhileItUsesOne(t *testing.T) {
	simulateEach(t, map[string]func(*rig) func() error{
		"rows": func(r *rig) func() error { return r.query(r.db, list).Close },
		"Tx":   func(r *rig) func() error { return r.begin(r.db).Commit },
		"Conn": func(r *rig) func() error { return r.sqlConn(r.db).Close },
	}, func(r *rig, open func(*rig) func() error) {
		r.open(sqlpool.Config{MaxOpen: 1})
		r.NoError(open(r)())
		r.Equal(1, r.stats().Idle)

		end := open(r)
		next := r.request(r.ctx)
		r.False(next.ended())
		r.NoError(end())
		r.NoError(next.wait())
		r.Zero(r.db.Stats().OpenConnections, "a handle whose connection did not go idle is not kept")
	})
}

func TestIdleHandlesAreReusedAndHoldNoConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 10})
		r.fake.On(fakedb.Exec, fakedb.Delay(ms))
		for range 3 {
			r.Zero(together(10, 0, func(int) error { return errOf(r.db.Exec(write)) }))
			r.Equal(10, r.db.Stats().Idle)
		}
		r.Zero(r.db.Stats().MaxOpenConnections)

		// More stale handles than database/sql has tries.
		held := r.acquireN(10)
		ping := background(r.db.Ping)
		r.Equal(1, r.stats().Waiting)
		held[0].Release()
		r.NoError(ping.wait())
		r.Empty(r.logs.with(""))
	})
}

func TestAWaitingCallerBlocksNoEarlierUserOfItsHandle(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{MaxOpen: 1})
		stmt := r.prepare(r.db, write)
		result, err := stmt.Exec()
		r.NoError(err)
		held := r.acquire()
		ping := background(r.db.Ping)

		r.NoError(errOf(result.RowsAffected()))
		r.NoError(stmt.Close())
		held.Release()
		r.NoError(ping.wait())
	})
}

func TestAStatementIsSentAgainOnlyAfterErrBadConn(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.fake.Once(fakedb.Exec, fakedb.Fail(errServer), fakedb.Fail(driver.ErrBadConn))
		r.Same(errServer, errOf(r.db.Exec(write)))
		r.Equal(1, r.fake.Count(fakedb.Exec))
		r.exec(r.db, write)
		r.Equal(3, r.fake.Count(fakedb.Exec))
		r.Equal(sqlpool.ClosedStats{Broken: 1}, r.stats().Closed)
	})
}

func TestErrBadConnInsideATransactionCostsAServerConnection(t *testing.T) {
	simulateOn(t, fakedb.Options{NoValidator: true}, func(r *rig) {
		r.openServer(sqlpool.Config{})
		tx := r.begin(r.db)
		r.fake.KillAll()
		r.ErrorIs(errOf(tx.Exec(write)), driver.ErrBadConn)
		r.Error(tx.Rollback())
		r.Zero(r.counts().Live)
	})
}

func TestACancelledTransactionIsRolledBackAndItsConnectionKept(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.NoError(errOf(r.db.BeginTx(r.within(ms), nil)))
		sleep(ms)
		r.Equal([]string{"begin", "rollback"}, r.fake.Conn(1).Log())
		r.Equal(1, r.stats().Idle)
	})
}

func TestDriverConnGivesTheDriversConnectionWithOrWithoutAPool(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		plain := sql.OpenDB(r.fake)
		defer plain.Close()
		nested, err := sqlpool.Wrap(r.db, sqlpool.Config{})
		r.NoError(err)
		defer nested.Close()
		for _, db := range []*sql.DB{r.db, plain, nested.DB()} {
			conn := r.sqlConn(db)
			id := r.id(conn)
			r.NoError(conn.Raw(func(raw any) error {
				r.Same(r.fake.Conn(id), fakedb.Of(sqlpool.DriverConn(raw)))
				return nil
			}))
		}
		r.Equal(r.fake.Driver(), r.db.Driver())
	})
}

func TestThePoolFollowsALimitSetOnTheDBAndWarnsOnce(t *testing.T) {
	type limit struct{ configured, set int }
	simulateEach(t, map[string]limit{"lower": {10, 3}, "higher": {2, 30}}, func(r *rig, l limit) {
		r.open(sqlpool.Config{MaxOpen: l.configured})
		r.exec(r.db, write)
		r.db.SetMaxOpenConns(l.set)
		r.fake.On(fakedb.Exec, fakedb.Delay(10*ms))
		use := []borrower{borrowers["DB"], borrowers["DB"], borrowers["Do"]}
		r.Zero(together(150, 0, func(i int) error { return use[i%3](r.ctx, r.pool) }))
		r.Equal(l.set, r.counts().Peak)
		r.Equal(l.set, r.counts().Dials)
		r.Equal(l.set, r.db.Stats().MaxOpenConnections, "the DB's limit is left in place")

		sleep(time.Minute)
		r.db.SetMaxOpenConns(1)
		sleep(time.Second)
		r.Equal(1, r.counts().Live, "noticed without any call")
		r.Len(r.logs.with(""), 1)
		r.Len(r.logs.with("Config.MaxOpen"), 1)
	})
}

func TestNoConnectionIsBorrowedForACallerThatLeftTheDBsQueue(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.db.SetMaxOpenConns(1)
		for range 50 {
			tx := r.begin(r.db)
			ctx, cancel := context.WithCancel(r.ctx)
			ping := background(func() error { return r.db.PingContext(ctx) })
			direct := r.request(r.ctx)
			r.NoError(tx.Commit())
			cancel()
			r.Error(ping.wait())
			r.NoError(direct.wait())
			direct.conn.Release()
			r.Zero(r.stats().InUse)
		}
	})
}

type point struct{ x, y int }

func acceptPoints(arg *driver.NamedValue) error {
	switch p := arg.Value.(type) {
	case point:
		arg.Value = fmt.Sprintf("(%d,%d)", p.x, p.y)
		return nil
	case time.Month:
		return driver.ErrRemoveArgument
	case chan int:
		return errServer
	}
	return driver.ErrSkip
}

func TestAHandleFromTheDBsOpenerBindsAtFirstUse(t *testing.T) {
	for name, use := range map[string]func(*rig) error{
		"the driver's argument type": func(r *rig) error { return errOf(r.db.Exec(write, point{1, 2})) },
		"Ping":                       func(r *rig) error { return r.db.Ping() },
		"Tx": func(r *rig) error {
			tx, err := r.db.Begin()
			if err != nil {
				return err
			}
			return tx.Commit()
		},
		"DriverConn": func(r *rig) error {
			conn, err := r.db.Conn(r.ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			return conn.Raw(func(raw any) error { return sqlpool.DriverConn(raw).(driver.Pinger).Ping(r.ctx) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, fakedb.Options{CheckArg: acceptPoints}, func(r *rig) {
				r.open(sqlpool.Config{})
				r.db.SetMaxOpenConns(1)
				held := r.sqlConn(r.db)
				queued := background(func() error { return use(r) })
				r.NoError(held.Close())
				r.NoError(queued.wait())
				r.NotEmpty(r.fake.Conn(1).Log())
				r.Equal(1, r.stats().Idle)
			})
		})
	}
}

func TestTheDBsOtherSettersCloseNoConnectionAndWarnOnce(t *testing.T) {
	simulateEach(t, map[string]func(*sql.DB){
		"SetMaxIdleConns":    func(db *sql.DB) { db.SetMaxIdleConns(0) },
		"SetConnMaxLifetime": func(db *sql.DB) { db.SetConnMaxLifetime(time.Second) },
		"SetConnMaxIdleTime": func(db *sql.DB) { db.SetConnMaxIdleTime(time.Second) },
	}, func(r *rig, set func(*sql.DB)) {
		r.open(sqlpool.Config{})
		set(r.db)
		for range 5 {
			r.Equal(1, r.id(r.db))
			sleep(10 * time.Second)
		}
		r.Len(r.logs.with(""), 1)
		r.Len(r.logs.with("Config.IdleTimeout"), 1)
	})
}

// driverKinds span the optional interfaces.
var driverKinds = map[string]fakedb.Options{
	"modern":             {},
	"like MySQL":         fakedb.LikeMySQL(),
	"oldest":             fakedb.Oldest(),
	"legacy with extras": {Legacy: true},
	"no validator":       {NoValidator: true},
	"own argument types": {CheckArg: acceptPoints},
	"both conversions":   {CheckArg: acceptPoints, SkipArgs: true},
}

type shouted string

func (s shouted) Value() (driver.Value, error) {
	if s == "" {
		return nil, errServer
	}
	return string(s) + "!", nil
}

// transcript exercises the optional interfaces on a fresh connection, and returns all that caller and driver saw.
func (r *rig) transcript(on runner) (seen []string) {
	note := func(values ...any) { seen = append(seen, fmt.Sprint(values...)) }
	c := r.fake.Conn(r.id(on))
	start := len(c.Calls())

	const insert = "INSERT INTO t VALUES (?)"
	stmt := r.prepare(on, insert)
	for _, args := range [][]any{
		{1}, {uint8(2)}, {nil}, {[]byte("b")}, {new(1.5)}, {shouted("hi")}, {shouted("")}, {(*shouted)(nil)}, {uint64(1 << 63)},
		{point{1, 2}}, {time.May, 3}, {make(chan int)}, {sql.Named("n", 4)}, {sql.Named("n", struct{}{})}, {}, {1, 2},
	} {
		note(errOf(on.ExecContext(r.ctx, insert, args...)), errOf(stmt.Exec(args...)), stmt.QueryRow(args...).Scan())
	}

	const batch = "SELECT a; SELECT b"
	r.fake.Answer(batch, fakedb.Table{Columns: []string{"a"}, Types: []string{"DECIMAL"}, Rows: [][]driver.Value{{1.5}}}, fakedb.Column("b", "x", "y"))
	rows := r.query(on, batch)
	for more := true; more; more = rows.NextResultSet() {
		types, err := rows.ColumnTypes()
		r.NoError(err)
		note(fmt.Sprintf("%+v", *types[0]))
		for rows.Next() {
			var value any
			note(rows.Scan(&value), value)
		}
	}
	note(rows.Err(), rows.Close())

	r.fake.Once(fakedb.Next, nil, fakedb.Fail(errServer))
	rows = r.query(on, list)
	note(rows.Next(), rows.Next(), rows.Err())

	if b, ok := on.(beginner); ok {
		for _, opts := range []*sql.TxOptions{nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}} {
			tx, err := b.BeginTx(r.ctx, opts)
			if note(err); err == nil {
				note(tx.Commit())
			}
		}
	}
	note(stmt.Close())
	sleep(0)
	for _, call := range c.Calls()[start:] {
		if call.Op != fakedb.Reset {
			note(fmt.Sprintf("%v %#v %v %v", call, call.Args, call.Prepared, call.TxOptions))
		}
	}
	return seen
}

func TestCallerAndDriverSeeWhatTheyWouldWithoutThePool(t *testing.T) {
	for kind, opts := range driverKinds {
		t.Run(kind, func(t *testing.T) {
			simulateOn(t, opts, func(r *rig) {
				plain := sql.OpenDB(r.fake)
				defer plain.Close()
				r.open(sqlpool.Config{})
				r.Equal(r.transcript(plain), r.transcript(r.db), "DB")
				r.Equal(r.transcript(r.begin(plain)), r.transcript(r.begin(r.db)), "Tx")
				onConn := r.transcript(r.sqlConn(plain))
				r.Equal(onConn, r.transcript(r.sqlConn(r.db)), "sql.Conn")
				r.Equal(onConn, r.transcript(r.acquire()), "Conn")
				r.NoError(errors.Join(r.db.Ping(), r.acquire().PingContext(r.ctx)))
			})
		})
	}
}
