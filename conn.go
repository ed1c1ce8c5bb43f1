package sqlpool

import (
	"context"
	"database/sql"
	"sync"
)

// Conn is one connection, lent by [Pool.Acquire] until [Conn.Release] or [Conn.Discard].
// Its other methods are those of [sql.Conn], and after the release they return [sql.ErrConnDone].
type Conn struct {
	mu       sync.Mutex
	conn     *poolConn // nil once released
	lease    *lease    // nil until first use
	forSetup bool      // given to OnConnect, and so not the borrower's to give back
}

// connBatch is how many Conns are allocated at once. None is ever used again, since its last borrower may still have it.
const connBatch = 8

// newConn is for the connection's borrower.
func (c *poolConn) newConn() *Conn {
	if len(c.spareConns) == 0 {
		c.spareConns = make([]Conn, connBatch)
	}
	conn := &c.spareConns[0]
	conn.conn, c.spareConns = c, c.spareConns[1:]
	return conn
}

// ExecContext executes a statement that returns no rows.
func (c *Conn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	l := c.enter()
	defer c.leave(l)
	return l.sqlConn.ExecContext(ctx, query, args...)
}

// QueryContext runs a query.
func (c *Conn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	l := c.enter()
	defer c.leave(l)
	rows, err := l.sqlConn.QueryContext(ctx, query, args...)
	if err == nil {
		c.track(l, leftover{rows: rows})
	}
	return rows, err
}

// QueryRowContext runs a query of which only the first row is wanted. Errors wait for [sql.Row.Scan].
func (c *Conn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	l := c.enter()
	defer c.leave(l)
	row := l.sqlConn.QueryRowContext(ctx, query, args...)
	if row.Err() == nil {
		c.track(l, leftover{row: row})
	}
	return row
}

// PrepareContext prepares a statement that lasts until it is closed or the connection is released.
func (c *Conn) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	l := c.enter()
	defer c.leave(l)
	return l.sqlConn.PrepareContext(ctx, query)
}

// BeginTx starts a transaction. It is rolled back if ctx ends, or the connection is released, before it is committed.
func (c *Conn) BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error) {
	l := c.enter()
	defer c.leave(l)
	tx, err := l.sqlConn.BeginTx(ctx, opts)
	if err == nil {
		c.track(l, leftover{tx: tx})
	}
	return tx, err
}

// PingContext makes a round trip to the server, if the driver can.
func (c *Conn) PingContext(ctx context.Context) error {
	l := c.enter()
	defer c.leave(l)
	return l.sqlConn.PingContext(ctx)
}

// Raw calls f with the driver's own connection, which f must not keep. The pool does not see what f does with it.
// If f panics or returns [database/sql/driver.ErrBadConn], the connection is closed.
func (c *Conn) Raw(f func(driverConn any) error) error {
	l := c.enter()
	defer c.leave(l)
	return l.sqlConn.Raw(func(raw any) error {
		if driverConn := DriverConn(raw); driverConn != nil {
			return f(driverConn)
		}
		return sql.ErrConnDone
	})
}

// Release gives the connection back. It closes the rows and statements that are still open and rolls back an open
// transaction; if that takes longer than [Config.CheckTimeout], it returns and the connection is closed.
// A call that is still running on another goroutine may outlast that, so end it first, through its context.
// Calls after the first Release or Discard do nothing.
func (c *Conn) Release() { c.end(false) }

// Discard is [Conn.Release], except that the connection is closed and not used again.
func (c *Conn) Discard() { c.end(true) }

func (c *Conn) end(discard bool) {
	if c.forSetup {
		if discard {
			l := c.enter()
			l.discarded.Store(true)
			c.leave(l)
		}
		return
	}
	conn, l, quiet := c.seal()
	switch {
	case conn == nil:
	case l == nil && discard:
		conn.pool.discard(conn, closedDiscarded)
	case l == nil:
		conn.pool.release(conn)
	default:
		l.discarded.Store(discard)
		l.giveBack(conn, quiet)
	}
}

// endSetup ends the lease given to InitSQL and OnConnect, and reports whether they left the connection unfit.
func (c *Conn) endSetup(ctx context.Context) error {
	conn, l, _ := c.seal()
	if l == nil {
		return nil
	}
	if err := l.closeLeftovers(ctx); err != nil {
		return err
	}
	return conn.closeDoomed()
}

// seal refuses further calls. quiet means that none is running and nothing is open.
func (c *Conn) seal() (conn *poolConn, l *lease, quiet bool) {
	c.mu.Lock()
	conn, l = c.conn, c.lease
	c.conn, c.lease = nil, nil
	quiet = l != nil && l.running == 0 && l.handle.open.Load() == 0 && l.unreturned.Load() == 0
	c.mu.Unlock()
	return conn, l, quiet
}

// enter returns the lease to make a call on, which leave must follow.
func (c *Conn) enter() *lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return endedLease()
	}
	if c.lease == nil {
		l, err := openLease(c.conn.pool.leaseDB, c.conn)
		if err != nil {
			return endedLease() // only a dial that outlives its pool finds that DB closed
		}
		c.lease, l.connMu, l.forSetup = l, &c.mu, c.forSetup
	}
	l := c.lease
	l.forgetClosedLocked()
	l.running++
	l.calls.Add(1)
	return l
}

func (c *Conn) leave(l *lease) {
	if l.handle == nil {
		return
	}
	c.mu.Lock()
	l.running--
	c.mu.Unlock()
	l.calls.Done()
}

func (c *Conn) track(l *lease, left leftover) {
	c.mu.Lock()
	l.leftovers = append(l.leftovers, left)
	c.mu.Unlock()
}
