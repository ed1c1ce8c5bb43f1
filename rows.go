package sqlpool

import (
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/sqlpool/sqlpool/internal/chain"
)

// rows stands in for the driver's Rows where the pool must know when they close. Everywhere else database/sql
// gets the driver's own. Each optional method answers, for a driver that lacks it, as database/sql would.
type rows struct {
	handle *handle
	inner  driver.Rows
	link   chain.Link[rows] // in the lease's open rows
	names  []string         // kept for after inner is gone
}

var (
	_ driver.RowsNextResultSet              = (*rows)(nil)
	_ driver.RowsColumnTypeDatabaseTypeName = (*rows)(nil)
	_ driver.RowsColumnTypeLength           = (*rows)(nil)
	_ driver.RowsColumnTypeNullable         = (*rows)(nil)
	_ driver.RowsColumnTypePrecisionScale   = (*rows)(nil)
	_ driver.RowsColumnTypeScanType         = (*rows)(nil)
)

func (h *handle) watchRows(inner driver.Rows) driver.Rows {
	r := &rows{handle: h, inner: inner}
	h.lease.openRows.Append(&r.link, r)
	h.open.Add(1)
	return withColumnScanner(r)
}

// orphan closes the driver's rows behind their owner's back. From then on they report ErrConnDone.
func (r *rows) orphan() error {
	inner := r.inner
	r.names, r.inner = inner.Columns(), nil
	return inner.Close()
}

func (r *rows) Close() error {
	h := r.handle
	defer h.open.Add(-1)
	h.lease.openRows.Remove(&r.link)
	if r.inner == nil {
		h.lease.orphanClosed()
		return sql.ErrConnDone
	}
	err := r.inner.Close()
	// Rows cut short by Release must not pass for complete ones. The error of Close is what Rows.Err reports.
	if err == nil && h.lease.ending.Load() {
		return sql.ErrConnDone
	}
	return err
}

func (r *rows) Columns() []string {
	if r.inner == nil {
		return r.names
	}
	return r.inner.Columns()
}

func (r *rows) Next(dest []driver.Value) error {
	if r.inner == nil {
		return sql.ErrConnDone
	}
	return r.inner.Next(dest)
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.inner.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if r.inner == nil {
		return sql.ErrConnDone
	}
	if sets, ok := r.inner.(driver.RowsNextResultSet); ok {
		return sets.NextResultSet()
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(index int) reflect.Type {
	if typed, ok := r.inner.(driver.RowsColumnTypeScanType); ok {
		return typed.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(index int) string {
	if typed, ok := r.inner.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return typed.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *rows) ColumnTypeLength(index int) (length int64, ok bool) {
	if typed, ok := r.inner.(driver.RowsColumnTypeLength); ok {
		return typed.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(index int) (nullable, ok bool) {
	if typed, ok := r.inner.(driver.RowsColumnTypeNullable); ok {
		return typed.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	if typed, ok := r.inner.(driver.RowsColumnTypePrecisionScale); ok {
		return typed.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}
