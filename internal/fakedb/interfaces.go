package fakedb

import (
	"context"
	"database/sql/driver"
)

// withInterfaces returns c as a driver.Conn whose type has exactly the methods that opts asks for.
func (c *Conn) withInterfaces(opts Options) driver.Conn {
	l, p, r, v := legacyConn{c}, pinger{c}, resetter{c}, validator{c}
	m, pl := modernConn{l}, plainConn{l}
	variants := [...][3]driver.Conn{
		{m, l, pl},
		{struct {
			modernConn
			pinger
		}{m, p}, struct {
			legacyConn
			pinger
		}{l, p}, struct {
			plainConn
			pinger
		}{pl, p}},
		{struct {
			modernConn
			resetter
		}{m, r}, struct {
			legacyConn
			resetter
		}{l, r}, struct {
			plainConn
			resetter
		}{pl, r}},
		{struct {
			modernConn
			pinger
			resetter
		}{m, p, r}, struct {
			legacyConn
			pinger
			resetter
		}{l, p, r}, struct {
			plainConn
			pinger
			resetter
		}{pl, p, r}},
		{struct {
			modernConn
			validator
		}{m, v}, struct {
			legacyConn
			validator
		}{l, v}, struct {
			plainConn
			validator
		}{pl, v}},
		{struct {
			modernConn
			pinger
			validator
		}{m, p, v}, struct {
			legacyConn
			pinger
			validator
		}{l, p, v}, struct {
			plainConn
			pinger
			validator
		}{pl, p, v}},
		{struct {
			modernConn
			resetter
			validator
		}{m, r, v}, struct {
			legacyConn
			resetter
			validator
		}{l, r, v}, struct {
			plainConn
			resetter
			validator
		}{pl, r, v}},
		{struct {
			modernConn
			pinger
			resetter
			validator
		}{m, p, r, v}, struct {
			legacyConn
			pinger
			resetter
			validator
		}{l, p, r, v}, struct {
			plainConn
			pinger
			resetter
			validator
		}{pl, p, r, v}},
	}
	age := bit(opts.Legacy) + bit(opts.Legacy && opts.PlainCalls)
	return variants[bit(!opts.NoPing)|bit(!opts.NoReset)<<1|bit(!opts.NoValidator)<<2][age]
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

type legacyConn struct{ conn *Conn }

func (l legacyConn) fake() *Conn  { return l.conn }
func (l legacyConn) Close() error { return l.conn.close() }

func (l legacyConn) Prepare(query string) (driver.Stmt, error) {
	return l.conn.prepare(context.Background(), query)
}

func (l legacyConn) Begin() (driver.Tx, error) {
	return l.conn.begin(context.Background(), driver.TxOptions{})
}

type plainConn struct{ legacyConn }

func (p plainConn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return modernConn(p).ExecContext(context.Background(), query, numbered(args))
}

func (p plainConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return modernConn(p).QueryContext(context.Background(), query, numbered(args))
}

type modernConn struct{ legacyConn }

func (m modernConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return m.conn.prepare(ctx, query)
}

func (m modernConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return m.conn.begin(ctx, opts)
}

func (m modernConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if m.conn.db.opts.SkipArgs && len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return m.conn.exec(ctx, Call{Query: query, Args: args})
}

func (m modernConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if m.conn.db.opts.SkipArgs && len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return m.conn.query(ctx, Call{Query: query, Args: args})
}

func (m modernConn) CheckNamedValue(arg *driver.NamedValue) error {
	if check := m.conn.db.opts.CheckArg; check != nil {
		return check(arg)
	}
	return driver.ErrSkip
}

type pinger struct{ conn *Conn }

func (p pinger) Ping(ctx context.Context) error { return p.conn.do(ctx, Call{Op: Ping}) }

type resetter struct{ conn *Conn }

func (r resetter) ResetSession(ctx context.Context) error { return r.conn.do(ctx, Call{Op: Reset}) }

type validator struct{ conn *Conn }

func (v validator) IsValid() bool {
	v.conn.db.mu.Lock()
	defer v.conn.db.mu.Unlock()
	v.conn.checkAccessLocked("IsValid")
	return !v.conn.knownDead
}
