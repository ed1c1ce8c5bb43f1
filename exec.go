package sqlpool

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// call is one statement on its way to the driver.
type call struct {
	query     string
	args      []driver.NamedValue // converted
	stmt      driver.Stmt         // nil if unprepared
	effects   *sqlscan.Effects    // nil for ordinary SQL
	origin    callsite.Origin     // Unknown until it matters
	cached    *cachedStatement    // the owner of stmt, if that is the cache
	wantsRows bool
	keep      bool // its effects join the baseline
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return retried(ctx, h, callsite.Unknown, args, func(args []driver.NamedValue) (driver.Result, error) {
		cl := call{query: query, args: args}
		if err := h.planUnprepared(ctx, &cl); err != nil {
			return nil, err
		}
		return h.exec(ctx, &cl)
	})
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return retried(ctx, h, callsite.Unknown, args, func(args []driver.NamedValue) (driver.Rows, error) {
		cl := call{query: query, args: args, wantsRows: true}
		if err := h.planUnprepared(ctx, &cl); err != nil {
			return nil, err
		}
		return h.query(ctx, &cl)
	})
}

// planUnprepared readies a call that came without a statement.
func (h *handle) planUnprepared(ctx context.Context, cl *call) error {
	c, err := h.bound(ctx)
	if err != nil {
		return err
	}
	if cl.wantsRows && !c.canQuery || !cl.wantsRows && !c.canExec {
		h.skipped = true
		return driver.ErrSkip
	}
	if len(cl.args) > 0 {
		// Only ordinary SQL is cached, so a hit needs no scan.
		if cl.args, err = drivercall.ConvertArgs(c.raw, nil, cl.args); err != nil || h.findCached(cl) {
			return err
		}
		if c.stuck != nil { // in closing a stale statement
			return driver.ErrBadConn
		}
	}
	cl.effects = h.pool.dialect.Inspect(cl.query)
	return nil
}

func (h *handle) exec(ctx context.Context, cl *call) (driver.Result, error) {
	if h.pool.timesQueries() {
		var cancel context.CancelFunc
		ctx, cancel = h.pool.withQueryTimeout(ctx)
		defer cancel()
	}
	return send(ctx, h, cl, call.exec)
}

func (h *handle) query(ctx context.Context, cl *call) (driver.Rows, error) {
	callerCtx, cancel := ctx, context.CancelFunc(func() {})
	if h.pool.timesQueries() {
		ctx, cancel = h.pool.withQueryTimeout(ctx)
	}
	result, err := send(ctx, h, cl, call.rows)
	if err != nil {
		cancel()
		return nil, err
	}
	h.rowsCtx = callerCtx
	if h.lease == nil && h.probation == nil && !h.pool.timesQueries() {
		return result, nil
	}
	return h.watchRows(ctx, cancel, result), nil
}

// send runs cl on the handle's connection, and takes note of what that does to the session and the connection.
func send[T any](ctx context.Context, h *handle, cl *call, run func(call, context.Context, driver.Conn) (T, error)) (result T, err error) {
	if err := h.beforeStatement(ctx, cl); err != nil {
		return result, err
	}
	c := h.conn
	mayLie := !h.pool.driver.HonestBadConn && h.transactions == 0 && c.valid()
	h.enter()
	if h.pool.mayAbandon(dialect.BlocksAnywhere) {
		sent := *cl
		result, err = orAbandon(ctx, h, dialect.BlocksAnywhere, func() (T, error) { return run(sent, ctx, c.raw) })
	} else {
		result, err = run(*cl, ctx, c.raw)
	}
	err = h.leave(ctx, err)
	if cl.effects != nil {
		h.afterStatement(cl, err)
	}
	if cl.cached == nil && !h.skipped {
		h.noteSchemaChange(cl)
	}
	if err == nil {
		return result, nil
	}
	switch {
	case h.skipped && cl.stmt == nil:
		if err = h.admit(ctx, cl); err == nil {
			return send(ctx, h, cl, run)
		}
		h.skipped = err == driver.ErrSkip //nolint:errorlint // database/sql compares it with ==
	case cl.cached != nil:
		_ = h.evictNow(cl.cached) // what the server kept of this call may show in the next
	case mayLie && errors.Is(err, driver.ErrBadConn):
		err = h.blameTimeout(ctx, cmp.Or(ctx.Err(), errMayHaveRun))
	}
	return result, err
}

func (cl call) exec(ctx context.Context, conn driver.Conn) (driver.Result, error) {
	if cl.stmt != nil {
		return drivercall.StmtExec(ctx, cl.stmt, cl.args)
	}
	return drivercall.Exec(ctx, conn, cl.query, cl.args)
}

func (cl call) rows(ctx context.Context, conn driver.Conn) (driver.Rows, error) {
	if cl.stmt != nil {
		return drivercall.StmtQuery(ctx, cl.stmt, cl.args)
	}
	return drivercall.Query(ctx, conn, cl.query, cl.args)
}
