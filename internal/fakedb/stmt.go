package fakedb

import (
	"context"
	"database/sql/driver"
	"strings"
)

type legacyStmt struct {
	conn   *Conn
	query  string
	closed bool // guarded by the DB's mutex
}

func (c *Conn) prepare(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.do(ctx, Call{Op: Prepare, Query: query}); err != nil {
		return nil, err
	}
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.openStmts++
	c.db.counts.Prepares++
	c.db.counts.OpenStmts++
	return (&legacyStmt{conn: c, query: query}).withInterfaces(c.db.opts), nil
}

func (s *legacyStmt) withInterfaces(opts Options) driver.Stmt {
	m, check, convert := modernStmt{s}, argChecker(opts.CheckStmtArg), columnConverter(opts.ConvertColumn)
	switch {
	case opts.Legacy && convert != nil:
		return struct {
			*legacyStmt
			columnConverter
		}{s, convert}
	case opts.Legacy:
		return s
	case check != nil && convert != nil:
		return struct {
			modernStmt
			argChecker
			columnConverter
		}{m, check, convert}
	case check != nil:
		return struct {
			modernStmt
			argChecker
		}{m, check}
	case convert != nil:
		return struct {
			modernStmt
			columnConverter
		}{m, convert}
	}
	return m
}

type argChecker func(*driver.NamedValue) error

func (check argChecker) CheckNamedValue(arg *driver.NamedValue) error { return check(arg) }

type columnConverter func(index int) driver.ValueConverter

func (convert columnConverter) ColumnConverter(index int) driver.ValueConverter {
	return convert(index)
}

// NumInput counts question marks. Without any, the statement takes whatever it is given.
func (s *legacyStmt) NumInput() int {
	if n := strings.Count(s.query, "?"); n > 0 {
		return n
	}
	return -1
}

func (s *legacyStmt) Close() error {
	c := s.conn
	c.db.mu.Lock()
	if s.closed {
		c.misusedLocked(s.query, "closed twice")
	} else if !c.closed {
		c.openStmts--
		c.db.counts.StmtCloses++
		c.db.counts.OpenStmts--
	}
	s.closed = true
	c.db.mu.Unlock()
	return c.do(context.Background(), Call{Op: StmtClose, Query: s.query})
}

func (s *legacyStmt) call(args []driver.NamedValue) Call {
	s.conn.db.mu.Lock()
	defer s.conn.db.mu.Unlock()
	if s.closed {
		s.conn.misusedLocked(s.query, "run after its statement was closed")
	}
	return Call{Query: s.query, Args: args, Prepared: true}
}

func numbered(values []driver.Value) (args []driver.NamedValue) {
	for _, value := range values {
		args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: value})
	}
	return args
}

func (s *legacyStmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.conn.exec(context.Background(), s.call(numbered(args)))
}

func (s *legacyStmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.conn.query(context.Background(), s.call(numbered(args)))
}

type modernStmt struct{ *legacyStmt }

func (s modernStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.call(args))
}

func (s modernStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.query(ctx, s.call(args))
}
