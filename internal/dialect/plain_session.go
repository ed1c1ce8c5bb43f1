package dialect

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// genericSession follows transactions only, and sends no SQL.
type genericSession struct{ ledger }

func newGenericSession(conn driver.Conn) Session { return &genericSession{ledger{conn: conn}} }

func (*genericSession) Settle(context.Context) error { return nil }

func (*genericSession) Before(context.Context, *sqlscan.Effects, []driver.NamedValue, bool) error {
	return nil
}

func (s *genericSession) After(e *sqlscan.Effects, keep bool, err error) {
	if err == nil || e.Batch {
		s.noteOpen(e, keep, err == nil, true)
	}
}

// Ended leaves a failure as the driver left it, since the data may live in the connection.
func (s *genericSession) Ended(err error) {
	if s.driverTx = false; err == nil {
		s.ledger.Ended(nil)
	}
}

func (s *genericSession) Restore(context.Context) error {
	if !s.mustRollBack() {
		return s.finish(0)
	}
	s.dirty = sqlscan.Transaction
	return s.finish(sqlscan.Transaction)
}

// sqliteSession rolls back where genericSession would close.
type sqliteSession struct{ genericSession }

func newSQLiteSession(conn driver.Conn) Session {
	return &sqliteSession{genericSession{ledger{conn: conn}}}
}

func (s *sqliteSession) Restore(ctx context.Context) error {
	if s.mustRollBack() {
		// SQLite gives this case no code of its own.
		if err := drivercall.Run(ctx, s.conn, "ROLLBACK"); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
			return err
		}
	}
	return s.finish(0)
}

// mockSession is never dirty: a mock has no state, and must see no call that the program did not make.
type mockSession struct{ genericSession }

func newMockSession(driver.Conn) Session { return &mockSession{} }

func (*mockSession) Began() {}

func inspectNothing(string) *sqlscan.Effects { return nil }
