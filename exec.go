package sqlpool

import (
	"context"
	"database/sql/driver"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// call is one statement on its way to the driver.
type call struct {
	query   string
	args    []driver.NamedValue // converted
	stmt    driver.Stmt         // nil if unprepared
	effects *sqlscan.Effects    // nil for ordinary SQL
	origin  callsite.Origin     // Unknown until it matters
	keep    bool                // its effects join the baseline
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	cl := call{query: query, args: args}
	if err := h.planUnprepared(ctx, &cl, false); err != nil {
		return nil, err
	}
	return h.exec(ctx, &cl)
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	cl := call{query: query, args: args}
	if err := h.planUnprepared(ctx, &cl, true); err != nil {
		return nil, err
	}
	return h.query(ctx, &cl)
}

// planUnprepared readies a call that came without a statement.
func (h *handle) planUnprepared(ctx context.Context, cl *call, wantsRows bool) error {
	c, err := h.bound(ctx)
	if err != nil {
		return err
	}
	if wantsRows && !c.canQuery || !wantsRows && !c.canExec {
		h.skipped = true
		return driver.ErrSkip
	}
	cl.effects = h.pool.dialect.Inspect(cl.query)
	if len(cl.args) > 0 {
		cl.args, err = drivercall.ConvertArgs(c.raw, nil, cl.args)
	}
	return err
}

func (h *handle) exec(ctx context.Context, cl *call) (result driver.Result, err error) {
	if err := h.beforeStatement(ctx, cl); err != nil {
		return nil, err
	}
	h.enter()
	if cl.stmt != nil {
		result, err = drivercall.StmtExec(ctx, cl.stmt, cl.args)
	} else {
		result, err = drivercall.Exec(ctx, h.conn.raw, cl.query, cl.args)
	}
	return result, h.leaveStatement(ctx, cl, err)
}

func (h *handle) query(ctx context.Context, cl *call) (result driver.Rows, err error) {
	if err := h.beforeStatement(ctx, cl); err != nil {
		return nil, err
	}
	h.enter()
	if cl.stmt != nil {
		result, err = drivercall.StmtQuery(ctx, cl.stmt, cl.args)
	} else {
		result, err = drivercall.Query(ctx, h.conn.raw, cl.query, cl.args)
	}
	if err = h.leaveStatement(ctx, cl, err); err != nil {
		return nil, err
	}
	h.rowsCtx = ctx
	if h.lease == nil {
		return result, nil
	}
	return h.watchRows(result), nil
}

func (h *handle) leaveStatement(ctx context.Context, cl *call, err error) error {
	err = h.leave(ctx, err)
	if cl.effects != nil {
		h.afterStatement(cl, err)
	}
	return err
}
