package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sqlpool/sqlpool/internal/chain"
)

// lease is the machinery of a [Conn] that has been used: a sql.Conn over a handle that stays bound.
type lease struct {
	sqlConn  *sql.Conn
	handle   *handle
	forSetup bool // runs InitSQL and OnConnect

	ending    atomic.Bool
	discarded atomic.Bool
	calls     sync.WaitGroup // the Conn's methods that are running
	unbound   chan struct{}  // closed when the handle has let go of the connection
	unfit     closeReason    // set before unbound is closed

	// The Conn's mutex guards these.
	running   int // calls, as a number
	leftovers []leftover

	openRows chain.Chain[rows] // guarded by the handle's lock
}

// leftover is something that a borrower may leave open. One field is set.
type leftover struct {
	rows *sql.Rows
	row  *sql.Row
	tx   *sql.Tx
}

// close does nothing if the borrower has. If it fails, the handle has seen why.
func (l leftover) close() {
	switch {
	case l.rows != nil:
		_ = l.rows.Close()
	case l.row != nil:
		_ = l.row.Scan() // the only way to close a Row
	default:
		_ = l.tx.Rollback()
	}
}

type leaseKey struct{}

// leaseConnector hands database/sql the handle that comes with the context.
type leaseConnector struct{}

func (leaseConnector) Connect(ctx context.Context) (driver.Conn, error) {
	return ctx.Value(leaseKey{}).(*handle), nil
}

func (leaseConnector) Driver() driver.Driver { return nil }

func openLease(db *sql.DB, c *poolConn) (l *lease, err error) {
	l = &lease{unbound: make(chan struct{})}
	l.handle = &handle{pool: c.pool, conn: c, lease: l}
	l.sqlConn, err = db.Conn(context.WithValue(context.Background(), leaseKey{}, l.handle))
	return l, err
}

// giveBack returns the lease's connection to the pool.
func (l *lease) giveBack(c *poolConn, quiet bool) {
	p := c.pool
	if quiet {
		if reason := l.closeHandle(); reason != stillWanted {
			p.discard(c, reason)
		} else {
			p.release(c)
		}
		return
	}
	l.ending.Store(true)
	now := p.loanEnding(c)
	p.mu.Lock()
	p.endLoanLocked(c, now)
	done := p.resetLocked(c, l.closeLeftovers)
	p.mu.Unlock()
	<-done
}

// closeHandle closes the sql.Conn, which blocks while it has rows or a transaction open.
func (l *lease) closeHandle() closeReason {
	_ = l.sqlConn.Close() // database/sql has closed it already if it saw ErrBadConn
	return l.verdict()
}

// unbind is called under the handle's lock. The connection stays the lease's until Release.
func (l *lease) unbind(rejected bool) {
	if l.handle.conn == nil {
		return
	}
	c, reason := l.handle.unbind(rejected)
	if reason == stillWanted && !c.valid() {
		reason = c.causeOfDeath()
	}
	l.unfit = reason
	close(l.unbound)
}

// verdict waits for unbind, and returns the reason, if any, not to use the connection again.
func (l *lease) verdict() closeReason {
	<-l.unbound
	if l.discarded.Load() {
		return closedDiscarded
	}
	return l.unfit
}

var errRowsOutOfReach = errors.New("sqlpool: a Conn was released with rows of a prepared statement still open")

// closeLeftovers ends a lease whose borrower may have left something open or running. It can block for long.
func (l *lease) closeLeftovers() error {
	l.calls.Wait()
	l.ending.Store(true)
	for _, left := range slices.Backward(l.leftovers) {
		left.close()
	}

	// Rows from the Conn's own statements never passed through us as sql.Rows, and would block sqlConn.Close.
	var orphaned bool
	var orphanErr error
	_ = l.sqlConn.Raw(func(any) error {
		for r := range l.openRows.All() {
			orphaned, orphanErr = true, errors.Join(orphanErr, r.orphan())
		}
		if orphaned {
			l.unbind(false)
		}
		return nil
	})
	if !orphaned {
		l.closeHandle()
	}
	switch reason := l.verdict(); {
	case reason != stillWanted:
		return unfitError(reason)
	case orphaned && l.handle.pool.dialect.Replaceable:
		return errRowsOutOfReach // their owner may still hold slices of the driver's buffer
	}
	return orphanErr
}

// rowsClosed lets database/sql forget the lease once the last of its orphaned rows is closed.
func (l *lease) rowsClosed(r *rows) {
	l.openRows.Remove(&r.link)
	if l.handle.conn == nil && l.openRows.Len() == 0 {
		go l.sqlConn.Close() //nolint:errcheck // nobody is left to tell; it waits for the lock that our caller holds
	}
}

// endedLease returns a lease on which every call fails with sql.ErrConnDone. A *sql.Row can get an error in no other way.
func endedLease() *lease {
	db := sql.OpenDB(leaseConnector{})
	defer db.Close()                   //nolint:errcheck // it has no connection left
	l, _ := openLease(db, &poolConn{}) // cannot fail: db is open and its connector never fails
	_ = l.sqlConn.Close()
	return &lease{sqlConn: l.sqlConn}
}
