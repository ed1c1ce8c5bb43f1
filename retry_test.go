package sqlpool_test

import (
	"database/sql"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

// keepUnreadyHandles leaves the DB with handles whose connections all need a ping.
func (r *rig) keepUnreadyHandles() {
	for _, conn := range []*sql.Conn{r.sqlConn(r.db), r.sqlConn(r.db), r.sqlConn(r.db)} {
		r.NoError(conn.Close())
	}
	sleep(2 * time.Second)
}

func TestKeptHandlesCostACallNoneOfItsThreeTries(t *testing.T) {
	const update = "UPDATE t SET n = ?"
	type attempt struct {
		op   fakedb.Op
		call func(*rig, *sql.Stmt) error
	}
	attempts := map[string]attempt{
		"Exec":               {fakedb.Exec, func(r *rig, _ *sql.Stmt) error { return errOf(r.db.Exec(write)) }},
		"Exec after ErrSkip": {fakedb.Exec, func(r *rig, _ *sql.Stmt) error { return errOf(r.db.Exec(update, 1)) }},
		"its Prepare":        {fakedb.Prepare, func(r *rig, _ *sql.Stmt) error { return errOf(r.db.Exec(update, 1)) }},
		"Query":              {fakedb.Query, func(r *rig, _ *sql.Stmt) error { return r.db.QueryRow(list).Scan(new(int)) }},
		"Prepare":            {fakedb.Prepare, func(r *rig, _ *sql.Stmt) error { return errOf(r.db.Prepare(write)) }},
		"Stmt.Exec":          {fakedb.Exec, func(_ *rig, stmt *sql.Stmt) error { return errOf(stmt.Exec()) }},
		"Stmt.Query":         {fakedb.Query, func(_ *rig, stmt *sql.Stmt) error { return stmt.QueryRow().Scan(new(int)) }},
		"Begin": {fakedb.Begin, func(r *rig, _ *sql.Stmt) error {
			tx, err := r.db.Begin()
			if err != nil {
				return err
			}
			return tx.Commit()
		}},
	}
	bad := fakedb.Fail(driver.ErrBadConn)
	for name, a := range attempts {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, fakedb.Options{SkipArgs: true}, func(r *rig) {
				r.open(sqlpool.Config{})
				stmt := r.prepare(r.db, list)
				r.keepUnreadyHandles()
				r.fake.Once(a.op, bad, bad)
				r.NoError(a.call(r, stmt))

				r.keepUnreadyHandles()
				r.fake.Once(a.op, bad, bad, bad)
				r.ErrorIs(a.call(r, stmt), driver.ErrBadConn)
				r.Zero(r.stats().InUse)
			})
		})
	}
}

func TestALeaseIsNeverRetriedOnAnotherConnection(t *testing.T) {
	leases := map[string]func(*rig) runner{
		"Conn": func(r *rig) runner { return r.sqlConn(r.db) },
		"Tx":   func(r *rig) runner { return r.begin(r.db) },
	}
	simulateEach(t, leases, func(r *rig, lease func(*rig) runner) {
		r.open(sqlpool.Config{})
		r.keepUnreadyHandles()
		on := lease(r)
		r.fake.Once(fakedb.Exec, fakedb.Fail(driver.ErrBadConn))
		r.ErrorIs(errOf(on.ExecContext(r.ctx, write)), driver.ErrBadConn)
		r.Equal(1, r.fake.Count(fakedb.Exec))
	})
}

func TestAConnectionLostToACancelIsNotLentEvenIfOnlyAPingCanTell(t *testing.T) {
	for name, c := range map[string]struct {
		kills bool
		next  int
	}{"lost": {true, 2}, "sound": {false, 1}} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, fakedb.Options{NoReset: true, NoValidator: true, CancelKills: c.kills}, func(r *rig) {
				r.open(sqlpool.Config{})
				r.fake.Once(fakedb.Exec, fakedb.Stall(nil))
				r.Error(errOf(r.db.ExecContext(r.within(ms), write)))
				r.Equal(c.next, r.id(r.sqlConn(r.db)))
			})
		})
	}
}
