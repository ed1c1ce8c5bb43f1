package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/sqlpool/sqlpool/internal/chain"
	"github.com/sqlpool/sqlpool/internal/dialect"
)

// rows stands in for the driver's Rows inside a Conn and on probation, which must know when they close,
// and under QueryTimeout. Everywhere else database/sql gets the driver's own. Each optional method answers,
// for a driver that lacks it, as database/sql would.
type rows struct {
	handle *handle
	inner  driver.Rows // nil once out of reach
	ctx    context.Context
	cancel context.CancelFunc
	link   chain.Link[rows] // in the lease's open rows
	lost   error            // why inner is nil
	names  []string         // kept for after that
	atEnd  bool             // of the present result set
}

var (
	_ driver.RowsNextResultSet              = (*rows)(nil)
	_ driver.RowsColumnTypeDatabaseTypeName = (*rows)(nil)
	_ driver.RowsColumnTypeLength           = (*rows)(nil)
	_ driver.RowsColumnTypeNullable         = (*rows)(nil)
	_ driver.RowsColumnTypePrecisionScale   = (*rows)(nil)
	_ driver.RowsColumnTypeScanType         = (*rows)(nil)
)

func (h *handle) watchRows(ctx context.Context, cancel context.CancelFunc, inner driver.Rows) driver.Rows {
	r := &rows{handle: h, inner: inner, ctx: ctx, cancel: cancel}
	if h.lease != nil {
		h.lease.openRows.Append(&r.link, r)
		h.lease.numRows.Add(1)
	}
	h.open.Add(1)
	return withColumnScanner(r)
}

// reach returns the driver's rows, or nil if they are closed or the driver is in an abandoned call.
func (r *rows) reach() driver.Rows {
	switch c := r.handle.conn; {
	case r.inner == nil:
	case c == nil:
		r.inner, r.lost = nil, sql.ErrConnDone
	case c.stuck != nil:
		r.inner, r.lost = nil, driver.ErrBadConn
	}
	return r.inner
}

// read makes a call that may wait for the server.
func (r *rows) read(blocks dialect.Blocking, call func(driver.Rows) error) error {
	h, inner := r.handle, r.reach()
	if inner == nil {
		return r.lost
	}
	var err error
	if h.pool.mayAbandon(blocks) {
		_, err = orAbandon(r.ctx, h, blocks, func() (struct{}, error) { return struct{}{}, call(inner) })
	} else {
		err = call(inner)
	}
	if r.atEnd = err == io.EOF; err == nil || r.atEnd { //nolint:errorlint // database/sql compares it with ==
		return err
	}
	h.conn.noteEnded(r.ctx)
	h.sawBadConn = h.sawBadConn || errors.Is(err, driver.ErrBadConn)
	err = h.blameTimeout(r.ctx, err)
	h.killIfKept()
	if h.conn.stuck != nil {
		r.inner, r.lost = nil, err
	}
	return err
}

// advance is read for a call that moves on. It checks the time itself, since not every driver does between rows.
func (r *rows) advance(call func(driver.Rows) error) error {
	if r.handle.lease.isEnding() {
		return sql.ErrConnDone
	}
	if r.reach() != nil {
		if err := r.handle.blameTimeout(r.ctx, nil); err != nil {
			return err
		}
	}
	return r.read(dialect.BlocksAnywhere, call)
}

// orphan takes the driver's rows from their owner. From then on they report ErrConnDone. Closing them would overwrite
// a buffer that the owner may be reading, so they are closed only where the connection is too precious to lose.
func (r *rows) orphan() {
	r.names = r.Columns()
	if !r.handle.pool.dialect.Replaceable {
		_ = r.read(dialect.BlocksAtEnds, driver.Rows.Close) // if that costs the connection, the handle has seen it
	}
	r.cancel()
	r.inner, r.lost = nil, sql.ErrConnDone
}

func (r *rows) Close() error {
	h := r.handle
	defer h.open.Add(-1)
	defer h.probation.callEnded()
	defer r.cancel()
	if h.lease != nil {
		h.lease.closing.Add(1)
		defer h.lease.closing.Add(-1)
	}
	blocks := dialect.BlocksAtEnds // in reading past the rows that are left
	if r.atEnd && !r.HasNextResultSet() {
		blocks = dialect.BlocksAnywhere
	}
	h.lease.callBegins()
	err := r.read(blocks, driver.Rows.Close)
	h.lease.callReturned()
	if h.conn != nil {
		h.conn.noteEnded(r.ctx)
		h.killIfKept()
	}
	if h.lease == nil {
		return err
	}
	h.lease.rowsClosed(r)
	if h.lease.isEnding() { // the error of Close is what Rows.Err reports
		return sql.ErrConnDone
	}
	return err
}

func (r *rows) Columns() []string {
	if inner := r.reach(); inner != nil {
		r.names = inner.Columns()
	}
	return r.names
}

func (r *rows) Next(dest []driver.Value) error {
	if h := r.handle; h.pool.timesQueries() || h.lease.isEnding() {
		return r.advance(func(inner driver.Rows) error { return inner.Next(dest) })
	}
	if inner := r.reach(); inner != nil {
		return inner.Next(dest)
	}
	return r.lost
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.reach().(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	return r.advance(func(inner driver.Rows) error {
		if sets, ok := inner.(driver.RowsNextResultSet); ok {
			return sets.NextResultSet()
		}
		return io.EOF
	})
}

func (r *rows) ColumnTypeScanType(index int) reflect.Type {
	if typed, ok := r.reach().(driver.RowsColumnTypeScanType); ok {
		return typed.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(index int) string {
	if typed, ok := r.reach().(driver.RowsColumnTypeDatabaseTypeName); ok {
		return typed.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *rows) ColumnTypeLength(index int) (length int64, ok bool) {
	if typed, ok := r.reach().(driver.RowsColumnTypeLength); ok {
		return typed.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(index int) (nullable, ok bool) {
	if typed, ok := r.reach().(driver.RowsColumnTypeNullable); ok {
		return typed.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	if typed, ok := r.reach().(driver.RowsColumnTypePrecisionScale); ok {
		return typed.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}
