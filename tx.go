package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/drivercall"
)

// tx tells a handle when its transaction ends.
type tx struct {
	handle *handle
	inner  driver.Tx
	ctx    context.Context // some drivers watch it until the transaction ends
	cancel context.CancelFunc
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return retried(ctx, h, callsite.Unknown, nil, func([]driver.NamedValue) (driver.Tx, error) { return h.begin(ctx, opts) })
}

func (h *handle) begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c, err := h.bound(ctx)
	if err != nil {
		return nil, err
	}
	t := &tx{handle: h, ctx: ctx, cancel: func() {}}
	if h.pool.timesQueries() {
		t.ctx, t.cancel = context.WithCancel(ctx)
	}
	t.inner, err = timed(ctx, h, dialect.BlocksAnywhere, func(callCtx context.Context) (driver.Tx, error) {
		defer t.cancelWith(callCtx)()
		return drivercall.Begin(t.ctx, c.raw, opts)
	})
	if err != nil {
		t.cancel()
		c.session.Ended(err)
		return nil, err
	}
	c.session.Began()
	h.implicitTx, c.kept.uncommitted = false, false // where autocommit can be off, a new transaction commits the old
	h.transactions++
	h.open.Add(1)
	if h.lease != nil {
		h.lease.numTx.Add(1)
		h.lease.txEnded.Add(1)
	}
	h.readOnlyTx = opts.ReadOnly
	return t, nil
}

// cancelWith lets QueryTimeout reach the driver through the transaction's context, for the length of one call.
func (t *tx) cancelWith(callCtx context.Context) (stop func() bool) {
	if !t.handle.pool.timesQueries() {
		return func() bool { return true }
	}
	return context.AfterFunc(callCtx, t.cancel)
}

func (t *tx) Commit() error {
	defer t.cancel()
	return t.end(driver.Tx.Commit)
}

func (t *tx) Rollback() error {
	defer t.cancel()
	h, rollback := t.handle, driver.Tx.Rollback
	if h.lease.isEnding() && h.lease.orphanRows() && h.pool.dialect.Replaceable {
		rollback = func(driver.Tx) error { return errRowsOutOfReach } // closing the connection undoes it
	}
	err := t.end(rollback)
	switch {
	case err == nil || h.conn == nil:
	// database/sql drops a connection whose cancelled transaction it cannot vouch for; through a handle it never would.
	case h.pool.dialect.Replaceable || t.ctx.Err() != nil && h.conn.validator == nil:
		h.txUndecided = true
	case h.lease.isEnding():
		h.conn.session.Began() // no borrower will see the error, so the reset must end the transaction
	}
	if err != nil && h.lease.isEnding() {
		return sql.ErrConnDone
	}
	return err
}

func (t *tx) end(finish func(driver.Tx) error) error {
	h := t.handle
	defer h.open.Add(-1)
	if h.lease != nil {
		h.lease.closing.Add(1)
		defer h.lease.txEnded.Done()
		defer h.lease.closing.Add(-1)
		defer h.lease.numTx.Add(-1)
	}
	c := h.conn
	switch {
	case c == nil:
		return sql.ErrConnDone
	case c.stuck != nil:
		return driver.ErrBadConn
	}
	// Not the caller's context: a Commit that has begun is seen through, as with database/sql.
	err := timedErr(context.Background(), h, dialect.BlocksAtEnds, func(callCtx context.Context) error {
		defer t.cancelWith(callCtx)()
		return finish(t.inner)
	})
	c.noteEnded(t.ctx)
	c.session.Ended(err)
	h.transactions--
	h.readOnlyTx = false
	return err
}
