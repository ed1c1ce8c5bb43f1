package fakedb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
)

// Conn is one connection as the server sees it.
type Conn struct {
	db     *DB
	id     int
	killed chan struct{} // closed when the server drops the connection

	// The DB's mutex guards these.
	calls     []Call
	running   int
	silent    bool
	dead      bool
	knownDead bool // to the driver, which learns it only by trying
	closed    bool
	inTx      bool
	openStmts int
}

// Of returns the Conn behind a fake's driver.Conn, or nil if it is something else.
func Of(driverConn any) *Conn {
	if c, ok := driverConn.(interface{ fake() *Conn }); ok {
		return c.fake()
	}
	return nil
}

// ID counts a fake's connections from 1, in the order in which their dials ended.
func (c *Conn) ID() int { return c.id }

// Closed reports whether Close has ended.
func (c *Conn) Closed() bool { return read(c, &c.closed) }

// InTx reports whether a transaction has begun and not ended.
func (c *Conn) InTx() bool { return read(c, &c.inTx) }

// OpenStmts returns how many statements were prepared and not closed.
func (c *Conn) OpenStmts() int { return read(c, &c.openStmts) }

// Calls returns every call made on the connection.
func (c *Conn) Calls() []Call { return slices.Clone(read(c, &c.calls)) }

// Log returns the calls of the given kinds as text. Given none, it leaves out only Reset, Next and RowsClose.
func (c *Conn) Log(ops ...Op) []string {
	var log []string
	for _, call := range c.Calls() {
		quiet := call.Op == Reset || call.Op == Next || call.Op == RowsClose
		if slices.Contains(ops, call.Op) || len(ops) == 0 && !quiet {
			log = append(log, call.String())
		}
	}
	return log
}

// Kill drops the connection loudly: its next call, Reset included, gets [driver.ErrBadConn], and so do calls
// that hang after [Conn.Silence]. IsValid stays true until then.
func (c *Conn) Kill() {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.killLocked()
}

// Silence loses the connection's packets: a call that needs an answer hangs until its context ends, or until Kill.
// Reset and the closes need none.
func (c *Conn) Silence() { write(c, &c.silent, true) }

func (c *Conn) killLocked() {
	if !c.dead {
		c.dead = true
		close(c.killed)
	}
}

// abandon is the driver giving the connection up.
func (c *Conn) abandon() {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.killLocked()
	c.knownDead = true
}

func read[T any](c *Conn, field *T) T {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	return *field
}

func write[T any](c *Conn, field *T, value T) {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	*field = value
}

func (c *Conn) misusedLocked(what any, how string) {
	c.db.misuse = append(c.db.misuse, fmt.Errorf("fakedb: connection %d: %v %s", c.id, what, how))
}

func (c *Conn) checkAccessLocked(what any) {
	if c.closed {
		c.misusedLocked(what, "after Close")
	}
	if c.running > 0 {
		c.misusedLocked(what, "during another call")
	}
}

// do is the body of every call: it checks, logs and hooks it.
func (c *Conn) do(ctx context.Context, call Call) error {
	if err := ctx.Err(); err != nil && call.Op != Reset && call.Op != Next {
		return err // nothing was sent
	}
	call.Conn, call.Args = c, slices.Clone(call.Args)
	c.db.mu.Lock()
	c.checkAccessLocked(call)
	c.running++
	c.calls = append(c.calls, call)
	c.db.calls[call.Op]++
	hook, silent, dead := c.db.takeHookLocked(call.Op), c.silent, c.dead
	c.db.mu.Unlock()
	defer func() {
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		c.running--
	}()

	var err error
	switch closing := call.Op == Close || call.Op == StmtClose || call.Op == RowsClose; {
	case dead && !closing:
		err = driver.ErrBadConn
	case silent && !closing && call.Op != Reset:
		if err = await(ctx, c.killed); err == nil {
			err = driver.ErrBadConn
		}
	default:
		err = hook(ctx, call)
	}
	if errors.Is(err, driver.ErrBadConn) || c.db.opts.CancelKills && call.Op != Reset && ctx.Err() != nil {
		c.abandon()
	}
	return err
}

func (c *Conn) close() error {
	defer func() { // a Close that fails or panics has closed all the same
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		if !c.closed {
			c.closed = true
			c.db.counts.Closes++
			c.db.counts.Live--
			c.db.counts.OpenStmts -= c.openStmts
		}
	}()
	return c.do(context.Background(), Call{Op: Close})
}

func (c *Conn) exec(ctx context.Context, call Call) (driver.Result, error) {
	call.Op = Exec
	if err := c.do(ctx, call); err != nil {
		return nil, err
	}
	return result{c.id}, nil
}

// result reports one affected row, and its connection's id as the last insert id.
type result struct{ id int }

func (r result) LastInsertId() (int64, error) { return int64(r.id), nil }
func (result) RowsAffected() (int64, error)   { return 1, nil }

func (c *Conn) begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := c.do(ctx, Call{Op: Begin, TxOptions: opts}); err != nil {
		return nil, err
	}
	write(c, &c.inTx, true)
	return tx{c}, nil
}

type tx struct{ conn *Conn }

// Commit ends the transaction even if it fails, as a server does.
func (t tx) Commit() error {
	defer write(t.conn, &t.conn.inTx, false)
	return t.conn.do(context.Background(), Call{Op: Commit})
}

// Rollback leaves the transaction open if it fails.
func (t tx) Rollback() error {
	err := t.conn.do(context.Background(), Call{Op: Rollback})
	write(t.conn, &t.conn.inTx, err != nil)
	return err
}
