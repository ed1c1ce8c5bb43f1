// Package noop is a driver that does nothing, so that only the pool above it is measured.
// It has the optional interfaces of go-sql-driver/mysql, and like it wants a statement with arguments prepared.
package noop

import (
	"context"
	"database/sql/driver"
	"io"
)

// Connector opens connections at no cost.
type Connector struct{}

// Connect implements [driver.Connector].
func (Connector) Connect(context.Context) (driver.Conn, error) { return new(conn), nil }

// Driver implements [driver.Connector].
func (c Connector) Driver() driver.Driver { return c }

// Open implements [driver.Driver].
func (Connector) Open(string) (driver.Conn, error) { return new(conn), nil }

type conn struct{ closed bool }

func (c *conn) Close() error {
	c.closed = true
	return nil
}

func (c *conn) IsValid() bool { return !c.closed }

func (c *conn) ResetSession(context.Context) error {
	if c.closed {
		return driver.ErrBadConn
	}
	return nil
}

func (*conn) Ping(context.Context) error                                   { return nil }
func (*conn) CheckNamedValue(*driver.NamedValue) error                     { return nil }
func (*conn) Begin() (driver.Tx, error)                                    { return tx{}, nil }
func (*conn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return tx{}, nil }
func (*conn) Prepare(string) (driver.Stmt, error)                          { return stmt{}, nil }
func (*conn) PrepareContext(context.Context, string) (driver.Stmt, error)  { return stmt{}, nil }

func (*conn) ExecContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return oneRow, nil
}

func (*conn) QueryContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Rows, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return rows{}, nil
}

const oneRow = driver.RowsAffected(1)

type stmt struct{}

func (stmt) Close() error                               { return nil }
func (stmt) NumInput() int                              { return -1 }
func (stmt) Exec([]driver.Value) (driver.Result, error) { return oneRow, nil }
func (stmt) Query([]driver.Value) (driver.Rows, error)  { return rows{}, nil }

func (stmt) ExecContext(context.Context, []driver.NamedValue) (driver.Result, error) {
	return oneRow, nil
}

func (stmt) QueryContext(context.Context, []driver.NamedValue) (driver.Rows, error) {
	return rows{}, nil
}

type tx struct{}

func (tx) Commit() error   { return nil }
func (tx) Rollback() error { return nil }

type rows struct{}

func (rows) Columns() []string         { return nil }
func (rows) Close() error              { return nil }
func (rows) Next([]driver.Value) error { return io.EOF }
