// Package drivercall calls a driver through the newest interface that it offers, so that
// the rest of the pool can treat every driver as a modern one.
package drivercall

import (
	"context"
	"database/sql/driver"
	"errors"
)

// These carry database/sql's wording, because callers must see the same errors with and without the pool.
var (
	errNamedArgument = errors.New("sql: driver does not support the use of Named Parameters")
	errIsolation     = errors.New("sql: driver does not support non-default isolation level")
	errReadOnly      = errors.New("sql: driver does not support read-only transactions")
)

// The interfaces that drivers implemented before contexts existed.
type (
	plainExecer interface {
		Exec(query string, args []driver.Value) (driver.Result, error)
	}
	plainQueryer interface {
		Query(query string, args []driver.Value) (driver.Rows, error)
	}
	plainStmt interface {
		Exec(args []driver.Value) (driver.Result, error)
		Query(args []driver.Value) (driver.Rows, error)
	}
	plainBeginner interface {
		Begin() (driver.Tx, error)
	}
)

// CanExec reports whether conn can execute a statement without preparing it.
func CanExec(conn driver.Conn) bool {
	switch conn.(type) {
	case driver.ExecerContext, plainExecer:
		return true
	}
	return false
}

// CanQuery reports whether conn can run a query without preparing it.
func CanQuery(conn driver.Conn) bool {
	switch conn.(type) {
	case driver.QueryerContext, plainQueryer:
		return true
	}
	return false
}

// Exec executes query unprepared, or returns [driver.ErrSkip].
func Exec(ctx context.Context, conn driver.Conn, query string, args []driver.NamedValue) (driver.Result, error) {
	switch c := conn.(type) {
	case driver.ExecerContext:
		return c.ExecContext(ctx, query, args)
	case plainExecer:
		return positional(ctx, args, func(v []driver.Value) (driver.Result, error) { return c.Exec(query, v) })
	}
	return nil, driver.ErrSkip
}

// Query runs query unprepared, or returns [driver.ErrSkip].
func Query(ctx context.Context, conn driver.Conn, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch c := conn.(type) {
	case driver.QueryerContext:
		return c.QueryContext(ctx, query, args)
	case plainQueryer:
		return positional(ctx, args, func(v []driver.Value) (driver.Rows, error) { return c.Query(query, v) })
	}
	return nil, driver.ErrSkip
}

// StmtExec executes a prepared statement.
func StmtExec(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if s, ok := stmt.(driver.StmtExecContext); ok {
		return s.ExecContext(ctx, args)
	}
	return positional(ctx, args, plainStmt(stmt).Exec)
}

// StmtQuery runs a prepared query.
func StmtQuery(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if s, ok := stmt.(driver.StmtQueryContext); ok {
		return s.QueryContext(ctx, args)
	}
	return positional(ctx, args, plainStmt(stmt).Query)
}

// Prepare prepares query on conn.
func Prepare(ctx context.Context, conn driver.Conn, query string) (driver.Stmt, error) {
	if c, ok := conn.(driver.ConnPrepareContext); ok {
		return c.PrepareContext(ctx, query)
	}
	stmt, err := conn.Prepare(query)
	return unlessEnded(ctx, stmt, err, driver.Stmt.Close)
}

// Begin starts a transaction on conn.
func Begin(ctx context.Context, conn driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	if c, ok := conn.(driver.ConnBeginTx); ok {
		return c.BeginTx(ctx, opts)
	}
	switch {
	case opts.Isolation != 0:
		return nil, errIsolation
	case opts.ReadOnly:
		return nil, errReadOnly
	}
	tx, err := plainBeginner(conn).Begin()
	return unlessEnded(ctx, tx, err, driver.Tx.Rollback)
}

// positional makes a call that takes neither names nor a context.
func positional[T any](ctx context.Context, args []driver.NamedValue, call func([]driver.Value) (T, error)) (T, error) {
	var none T
	values := make([]driver.Value, 0, len(args))
	for _, arg := range args {
		if arg.Name != "" {
			return none, errNamedArgument
		}
		values = append(values, arg.Value)
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return call(values)
}

// unlessEnded undoes what a call without a context made, if ctx ended meanwhile.
func unlessEnded[T any](ctx context.Context, made T, err error, undo func(T) error) (T, error) {
	if err != nil || ctx.Err() == nil {
		return made, err
	}
	_ = undo(made) // the context's error is the one to report
	var none T
	return none, ctx.Err()
}
