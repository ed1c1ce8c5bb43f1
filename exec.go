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

	answer
}

// answer is what the driver returned for a call. At most one field is set.
type answer struct {
	result driver.Result
	rows   driver.Rows
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return retried(ctx, h, callsite.Unknown, args, func(args []driver.NamedValue) (driver.Result, error) {
		var cl call
		if err := h.planUnprepared(ctx, &cl, query, args); err != nil {
			return nil, err
		}
		return h.exec(ctx, &cl)
	})
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return retried(ctx, h, callsite.Unknown, args, func(args []driver.NamedValue) (driver.Rows, error) {
		cl := call{wantsRows: true}
		if err := h.planUnprepared(ctx, &cl, query, args); err != nil {
			return nil, err
		}
		return h.query(ctx, &cl)
	})
}

// planUnprepared readies a call that came without a statement.
func (h *handle) planUnprepared(ctx context.Context, cl *call, query string, args []driver.NamedValue) error {
	cl.query, cl.args = query, args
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
	err := h.send(ctx, cl)
	return cl.result, err
}

func (h *handle) query(ctx context.Context, cl *call) (driver.Rows, error) {
	callerCtx, cancel := ctx, context.CancelFunc(func() {})
	if h.pool.timesQueries() {
		ctx, cancel = h.pool.withQueryTimeout(ctx)
	}
	if err := h.send(ctx, cl); err != nil {
		cancel()
		return nil, err
	}
	h.rowsCtx = callerCtx
	if h.lease == nil && h.probation == nil && !h.pool.timesQueries() {
		return cl.rows, nil
	}
	return h.watchRows(ctx, cancel, cl.rows), nil
}

// send runs cl on the handle's connection, and takes note of what that does to the session and the connection.
func (h *handle) send(ctx context.Context, cl *call) (err error) {
	if err := h.beforeStatement(ctx, cl); err != nil {
		return err
	}
	c := h.conn
	mayLie := !h.pool.driver.HonestBadConn && h.transactions == 0 && c.valid()
	h.enter()
	if h.pool.mayAbandon(dialect.BlocksAnywhere) {
		err = h.runOrAbandon(ctx, cl)
	} else {
		err = cl.run(ctx, c.raw)
	}
	err = h.leave(ctx, err)
	if cl.effects != nil {
		h.afterStatement(cl, err)
	}
	if cl.cached == nil && !h.skipped {
		h.noteSchemaChange(cl)
	}
	switch {
	case err == nil:
	case h.skipped && cl.stmt == nil:
		if err = h.admit(ctx, cl); err == nil {
			return h.send(ctx, cl)
		}
		h.skipped = err == driver.ErrSkip //nolint:errorlint // database/sql compares it with ==
	case cl.cached != nil:
		_ = h.evictNow(cl.cached) // what the server kept of this call may show in the next
	case mayLie && errors.Is(err, driver.ErrBadConn):
		err = h.blameTimeout(ctx, cmp.Or(ctx.Err(), errMayHaveRun))
	}
	return err
}

// runOrAbandon runs a copy of cl, which the driver may still write to after its caller has left.
func (h *handle) runOrAbandon(ctx context.Context, cl *call) (err error) {
	sent, raw := *cl, h.conn.raw
	cl.answer, err = orAbandon(ctx, h, dialect.BlocksAnywhere, func() (answer, error) {
		err := sent.run(ctx, raw)
		return sent.answer, err
	})
	return err
}

func (cl *call) run(ctx context.Context, conn driver.Conn) (err error) {
	switch {
	case cl.wantsRows && cl.stmt != nil:
		cl.rows, err = drivercall.StmtQuery(ctx, cl.stmt, cl.args)
	case cl.wantsRows:
		cl.rows, err = drivercall.Query(ctx, conn, cl.query, cl.args)
	case cl.stmt != nil:
		cl.result, err = drivercall.StmtExec(ctx, cl.stmt, cl.args)
	default:
		cl.result, err = drivercall.Exec(ctx, conn, cl.query, cl.args)
	}
	return err
}
