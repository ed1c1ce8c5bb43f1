//go:build go1.27

package libraries_test

import (
	"testing"

	"github.com/sqlpool/sqlpool"
)

// From Go 1.27 a driver may scan by itself, which the pool must pass on where it wraps Rows.
func (r *run) scansArrays(on runner) {
	var numbers []int32
	r.NoError(on.QueryRowContext(r.ctx, "SELECT $1::int[] || 3", []int32{1, 2}).Scan(&numbers))
	r.expect([]int32{1, 2, 3}, numbers)
	r.expectError(on.QueryRowContext(r.ctx, "SELECT ARRAY['a']").Scan(&numbers))
}

func TestPgxScansArrays(t *testing.T) {
	compare(t, []backend{pgxStd}, func(r *run) {
		db := r.open()
		r.scansArrays(db)
		conn := must(db.Conn(r.ctx))(r)
		defer conn.Close()
		r.scansArrays(conn)
	})
}

func TestPgxScansArraysInsideAcquire(t *testing.T) {
	onPool(t, []backend{pgxStd}, func(r *run) {
		timed := r.cfg
		timed.QueryTimeout = patience
		for _, cfg := range []sqlpool.Config{r.cfg, timed} {
			conn := must(r.watch(must(sqlpool.Open(r.driver, r.dsn(), cfg))(r)).Acquire(r.ctx))(r)
			r.t.Cleanup(conn.Release)
			r.scansArrays(conn)
		}
	})
}
