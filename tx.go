package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

// tx tells a handle when its transaction ends.
type tx struct {
	handle *handle
	inner  driver.Tx
	ctx    context.Context
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c, err := h.bound(ctx)
	if err != nil {
		return nil, err
	}
	h.enter()
	inner, err := drivercall.Begin(ctx, c.raw, opts)
	if err = h.leave(ctx, err); err != nil {
		c.session.Ended(err)
		return nil, err
	}
	c.session.Began()
	h.implicitTx, c.kept.uncommitted = false, false // where autocommit can be off, a new transaction commits the old
	h.transactions++
	h.open.Add(1)
	return &tx{handle: h, inner: inner, ctx: ctx}, nil
}

func (t *tx) Commit() error { return t.end(t.inner.Commit) }

func (t *tx) Rollback() error {
	err := t.end(t.inner.Rollback)
	// database/sql drops a connection whose cancelled transaction it cannot vouch for; through a handle it never would.
	if h := t.handle; err != nil && h.conn != nil && (h.pool.dialect.Replaceable || t.ctx.Err() != nil && h.conn.validator == nil) {
		h.txUndecided = true
	}
	return err
}

func (t *tx) end(finish func() error) error {
	h := t.handle
	defer h.open.Add(-1)
	if h.conn == nil {
		return sql.ErrConnDone
	}
	h.enter()
	err := h.leave(t.ctx, finish())
	h.transactions--
	h.conn.session.Ended(err)
	return err
}
