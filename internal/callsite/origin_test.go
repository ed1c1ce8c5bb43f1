package callsite_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

func errOf[T any](_ T, err error) error { return err }

// Find goes by the names of unexported functions in database/sql. This fails if a Go release changes them.
func TestOriginsArePinned(t *testing.T) {
	for name, opts := range map[string]fakedb.Options{"unprepared": {}, "after ErrSkip": {SkipArgs: true}} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { testOrigins(t, opts) }) })
	}
}

func testOrigins(t *testing.T, opts fakedb.Options) {
	ctx, fake := t.Context(), fakedb.New(opts)
	db := sql.OpenDB(fake)
	defer db.Close()
	expect := func(want callsite.Origin, op fakedb.Op, call func() error) {
		t.Helper()
		origins := make(chan callsite.Origin, 1)
		fake.Once(op, func(context.Context, fakedb.Call) error { origins <- callsite.Find(0); return nil })
		require.NoError(t, call())
		require.Equal(t, want, <-origins)
	}
	type runner interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	expectAll := func(want callsite.Origin, on runner) {
		t.Helper()
		expect(want, fakedb.Exec, func() error { return errOf(on.ExecContext(ctx, "x", 1)) })
		expect(want, fakedb.Query, func() error { return on.QueryRowContext(ctx, fakedb.IDQuery, 1).Scan(new(int)) })
		expect(want, fakedb.Prepare, func() error { return errOf(on.PrepareContext(ctx, "x")) })
	}

	expect(callsite.Checkout, fakedb.Connect, db.Ping)
	expectAll(callsite.DB, db)
	stmt, err := db.Prepare("x")
	require.NoError(t, err)

	conn, err := db.Conn(ctx)
	require.NoError(t, err)
	expectAll(callsite.Lease, conn)
	require.NoError(t, conn.Raw(func(any) error {
		expectAll(callsite.DB, db) // the nearest call decides
		return nil
	}))
	expect(callsite.Rebind, fakedb.Prepare, func() error { return errOf(stmt.Exec()) })

	tx, err := db.Begin()
	require.NoError(t, err)
	defer tx.Rollback()
	expectAll(callsite.Lease, tx)
	other, err := db.Begin()
	require.NoError(t, err)
	defer other.Rollback()
	expect(callsite.Rebind, fakedb.Prepare, func() error { return errOf(other.Stmt(stmt).Exec()) })

	db.SetMaxOpenConns(3)
	expect(callsite.Unknown, fakedb.Connect, func() error { // on the DB's opener goroutine
		queued := make(chan error)
		go func() { queued <- db.Ping() }()
		synctest.Wait()
		require.Error(t, conn.Raw(func(any) error { return driver.ErrBadConn }))
		return <-queued
	})
}

func TestOutsideDatabaseSQLTheOriginIsUnknown(t *testing.T) {
	require.Equal(t, callsite.Unknown, callsite.Find(0))
}
