package fakedb

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"
)

type legacyRows struct {
	conn  *Conn
	ctx   context.Context
	query string
	sets  []Table // the current one first
	read  int     // rows of the current set
}

func (c *Conn) query(ctx context.Context, call Call) (driver.Rows, error) {
	call.Op, call.Conn = Query, c
	if err := c.do(ctx, call); err != nil {
		return nil, err
	}
	r := &legacyRows{conn: c, ctx: ctx, query: call.Query, sets: c.db.answer(call)}
	if c.db.opts.Legacy {
		return r, nil
	}
	return modernRows{r}, nil
}

func (r *legacyRows) Columns() []string { return r.sets[0].Columns }

func (r *legacyRows) Next(dest []driver.Value) error {
	if err := r.conn.do(r.ctx, Call{Op: Next, Query: r.query}); err != nil {
		return err
	}
	if r.read == len(r.sets[0].Rows) {
		return io.EOF
	}
	copy(dest, r.sets[0].Rows[r.read])
	r.read++
	return nil
}

func (r *legacyRows) Close() error {
	if r.conn.db.opts.CancelKills && r.ctx.Err() != nil {
		r.conn.abandon()
	}
	return r.conn.do(context.Background(), Call{Op: RowsClose, Query: r.query})
}

// modernRows describes every column as nullable, of length 255, precision 10 and scale 2.
type modernRows struct{ *legacyRows }

func (r modernRows) HasNextResultSet() bool { return len(r.sets) > 1 }

func (r modernRows) NextResultSet() error {
	if !r.HasNextResultSet() {
		return io.EOF
	}
	r.sets, r.read = r.sets[1:], 0
	return nil
}

func (r modernRows) ColumnTypeDatabaseTypeName(index int) string {
	if types := r.sets[0].Types; index < len(types) {
		return types[index]
	}
	return ""
}

// ColumnTypeScanType goes by the first row.
func (r modernRows) ColumnTypeScanType(index int) reflect.Type {
	if rows := r.sets[0].Rows; len(rows) > 0 && rows[0][index] != nil {
		return reflect.TypeOf(rows[0][index])
	}
	return reflect.TypeFor[any]()
}

func (modernRows) ColumnTypeLength(int) (int64, bool)                { return 255, true }
func (modernRows) ColumnTypeNullable(int) (nullable, ok bool)        { return true, true }
func (modernRows) ColumnTypePrecisionScale(int) (int64, int64, bool) { return 10, 2, true }
