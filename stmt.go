package sqlpool

import (
	"cmp"
	"context"
	"database/sql/driver"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/chain"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// stmt is a handle's prepared statement.
//
// One made for a Conn, a Tx or a single call has a driver statement of its own, which may carry state, as COPY does.
// One made for the DB outlives the loan, so it is only the text: the driver's statements stay with their connections.
type stmt struct {
	handle  *handle
	query   string
	effects *sqlscan.Effects
	origin  callsite.Origin // Unknown if it was made for a single call, whose own stack tells

	own     driver.Stmt // until it is closed or the loan ends
	ownLink chain.Link[stmt]

	shared *sharedStatement
}

var (
	_ driver.StmtExecContext   = (*stmt)(nil)
	_ driver.StmtQueryContext  = (*stmt)(nil)
	_ driver.NamedValueChecker = (*stmt)(nil)
)

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return retried(ctx, h, callsite.Unknown, nil, func([]driver.NamedValue) (driver.Stmt, error) { return h.newStmt(ctx, query) })
}

func (h *handle) newStmt(ctx context.Context, query string) (driver.Stmt, error) {
	if _, err := h.bound(ctx); err != nil {
		return nil, err
	}
	s := &stmt{handle: h, query: query, effects: h.pool.dialect.Inspect(query)}
	switch {
	case h.lease != nil:
		s.origin = callsite.Lease
	case !h.skipped:
		s.origin = cmp.Or(callsite.Find(2), callsite.DB)
	}
	var err error
	if s.origin == callsite.Lease || s.origin == callsite.Unknown {
		err = s.prepareOwn(ctx)
	} else {
		s.shared = h.pool.shareStatement(query, s.origin != callsite.Rebind)
		_, err = s.resolve(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stmt) prepareOwn(ctx context.Context) error {
	h := s.handle
	own, err := h.prepare(ctx, s.query)
	if err == nil {
		s.own = own
		h.ownStmts.Append(&s.ownLink, s)
		h.open.Add(1)
	}
	return err
}

// prepare prepares query on the handle's connection.
func (h *handle) prepare(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := h.prepareOnce(ctx, query)
	if err != nil && h.pool.dialect.Classify(err) == dialect.TooManyStatements {
		return h.prepareAfterShedding(ctx, query, err)
	}
	return prepared, err
}

func (h *handle) prepareOnce(ctx context.Context, query string) (driver.Stmt, error) {
	raw := h.conn.raw
	h.conn.trail.note(query)
	return timed(ctx, h, dialect.BlocksAnywhere, func(ctx context.Context) (driver.Stmt, error) {
		prepared, err := drivercall.Prepare(ctx, raw, query)
		if err == nil && ctx.Err() != nil && h.pool.mayAbandon(dialect.BlocksAnywhere) {
			_ = prepared.Close() // the caller may have left, and nobody else knows of it
			return nil, ctx.Err()
		}
		return prepared, err
	})
}

// resolve returns the driver's statement on the connection that the handle has now.
func (s *stmt) resolve(ctx context.Context) (driver.Stmt, error) {
	h := s.handle
	if _, err := h.bound(ctx); err != nil {
		return nil, err
	}
	if s.own == nil && s.origin == callsite.Unknown { // its single call is being retried
		err := s.prepareOwn(ctx)
		return s.own, err
	}
	if s.own != nil {
		return s.own, nil
	}
	if s.shared == nil || s.shared.closed.Load() { // by another owner of the same text, or for want of use
		s.shared = h.pool.shareStatement(s.query, false)
	}
	return h.sharedOnConn(ctx, s.shared)
}

// disown hands over the statement's own driver statement, for closing.
func (s *stmt) disown() driver.Stmt {
	own := s.own
	s.own = nil
	s.handle.ownStmts.Remove(&s.ownLink)
	return own
}

func (s *stmt) Close() error {
	h := s.handle
	if s.own != nil {
		defer h.open.Add(-1)
		return h.closeNow(s.disown())
	}
	// database/sql also closes the statements of a handle that it is dropping, which says nothing about their owners.
	if s.shared != nil && h.conn == nil && !h.finished {
		h.pool.closeShared(s.shared)
	}
	return nil
}

// closeNow closes a driver statement of the handle's connection.
func (h *handle) closeNow(stmt driver.Stmt) error {
	switch {
	case h.conn.stuck != nil:
		h.conn.stmts.doom(stmt)
		return nil
	case h.pool.timesQueries():
		// Closing a statement succeeds on a dead connection too, so it must not clear the cause of that death.
		h.settleRows()
		defer func(interrupted bool) { h.conn.interrupted = h.conn.interrupted || interrupted }(h.conn.interrupted)
		return timedErr(context.Background(), h, dialect.BlocksAnywhere, func(context.Context) error { return stmt.Close() })
	}
	return stmt.Close()
}

// NumInput leaves the counting of arguments, like their conversion, until the driver's statement is known.
func (s *stmt) NumInput() int                            { return -1 }
func (s *stmt) CheckNamedValue(*driver.NamedValue) error { return nil }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return retried(ctx, s.handle, s.origin, args, func(args []driver.NamedValue) (driver.Result, error) {
		var cl call
		if err := s.plan(ctx, &cl, args); err != nil {
			return nil, err
		}
		return s.handle.exec(ctx, &cl)
	})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return retried(ctx, s.handle, s.origin, args, func(args []driver.NamedValue) (driver.Rows, error) {
		cl := call{wantsRows: true}
		if err := s.plan(ctx, &cl, args); err != nil {
			return nil, err
		}
		return s.handle.query(ctx, &cl)
	})
}

func (s *stmt) plan(ctx context.Context, cl *call, args []driver.NamedValue) (err error) {
	cl.query, cl.effects, cl.origin = s.query, s.effects, s.origin
	if cl.stmt, err = s.resolve(ctx); err == nil {
		cl.args, err = drivercall.ConvertArgs(s.handle.conn.raw, cl.stmt, args)
	}
	return err
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), numbered(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), numbered(args))
}

func numbered(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return args
}
