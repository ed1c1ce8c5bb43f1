package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

	numRows, numTx atomic.Int32   // that are open
	closing        atomic.Int32   // those of them that the driver is ending now
	txEnded        sync.WaitGroup // numTx, to wait on
	unreturned     atomic.Int32   // calls in the handle; one that panicked may have left a lock of the sql.Conn held

	connMu    *sync.Mutex // the Conn's, which guards these
	running   int         // calls, as a number
	leftovers []leftover

	// The handle's lock guards these.
	openRows chain.Chain[rows]
	orphaned bool // rows were taken from their owner
}

// leftover is something that a borrower may leave open. One field is set.
type leftover struct {
	rows *sql.Rows
	row  *sql.Row
	tx   *sql.Tx
}

// close does nothing if the borrower has. Its error can only say that the lease has ended.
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
		_ = l.sqlConn.Close() // database/sql has closed it already if it saw ErrBadConn
		if reason := l.verdict(); reason != stillWanted {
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
	// The cause decides whether the session is killed, so it outranks a Discard that merely followed from it.
	if l.discarded.Load() && l.unfit != closedCanceled && l.unfit != closedQueryTimeout {
		return closedDiscarded
	}
	return l.unfit
}

var errRowsOutOfReach = errors.New("sqlpool: a Conn was released with rows of a prepared statement still open")

// closeLeftovers ends a lease whose borrower may have left something open or running.
//
// Rows and transactions are closed through database/sql, which waits for a Scan that is reading the driver's buffer.
// It can also wait for good, so whatever is left after that is cut off under the handle's lock.
func (l *lease) closeLeftovers(ctx context.Context) error {
	l.ending.Store(true)
	if running := startTask(func() error { l.calls.Wait(); return nil }); !running.endsWith(ctx) {
		l.closeTracked(ctx) // after ErrBadConn a call waits for them inside database/sql
		<-running.done
	}
	tidy := startTask(func() error {
		for _, closing := range l.closeTracked(ctx) {
			<-closing.done
		}
		l.txEnded.Wait() // a cancel may have begun the rollback on another goroutine
		return nil
	})
	tidied := tidy.endsWith(ctx)
	for !tidied && l.closing.Load() > 0 { // it is the driver that is slow, and that has the handle's lock
		tidied = tidy.endsWithin(time.Second)
	}

	var orphaned bool
	_ = l.sqlConn.Raw(func(any) error { // fails if database/sql has closed it already, on ErrBadConn
		orphaned = l.orphanRows()
		l.unbind(false)
		return nil
	})
	if tidied && !orphaned && l.unreturned.Load() == 0 {
		_ = l.sqlConn.Close()
	}
	switch reason := l.verdict(); {
	case reason != stillWanted:
		return unfitError(reason)
	case orphaned && l.handle.pool.dialect.Replaceable:
		return errRowsOutOfReach // their owner may still hold slices of the driver's buffer
	}
	return nil
}

// orphanRows cuts off the rows of the Conn's own statements, which never passed through us as sql.Rows.
// It needs the handle's lock, and reports whether there were any.
func (l *lease) orphanRows() bool {
	for r := range l.openRows.All() {
		l.orphaned = true
		r.orphan()
	}
	return l.orphaned
}

// callBegins and callReturned bracket a call in the handle. The second is never deferred, so that a panic shows.
// Both do nothing on a nil lease.
func (l *lease) callBegins() {
	if l != nil {
		l.unreturned.Add(1)
	}
}

func (l *lease) callReturned() {
	if l != nil {
		l.unreturned.Add(-1)
	}
}

// isEnding reports whether Release has begun to close what is open. It is false for a nil lease.
//
// From then on rows and transactions end with sql.ErrConnDone. Rows cut short must not pass for complete ones,
// and on ErrBadConn database/sql would wait for everything else that is open.
func (l *lease) isEnding() bool { return l != nil && l.ending.Load() }

// forgetClosedLocked keeps a long lease from collecting what its borrower has closed. It needs the Conn's mutex.
func (l *lease) forgetClosedLocked() {
	noRows, noTx := l.numRows.Load() == 0, l.numTx.Load() == 0
	if l.running == 0 && noRows {
		l.leftovers = slices.DeleteFunc(l.leftovers, func(left leftover) bool { return left.tx == nil || noTx })
	}
}

// closeTracked closes rows before transactions, since a driver may refuse a rollback while rows are open.
// It goes on past one that blocks: after ErrBadConn, database/sql makes that wait for the others.
func (l *lease) closeTracked(ctx context.Context) (blocked []*task) {
	l.connMu.Lock()
	leftovers := l.leftovers
	l.leftovers = nil
	l.connMu.Unlock()
	for _, txTurn := range []bool{false, true} {
		for _, left := range slices.Backward(leftovers) {
			if (left.tx != nil) != txTurn {
				continue
			}
			if closing := startTask(func() error { left.close(); return nil }); !closing.endsWith(ctx) {
				blocked = append(blocked, closing)
			}
		}
	}
	return blocked
}

// rowsClosed lets database/sql forget the lease once the last of its orphaned rows is closed.
func (l *lease) rowsClosed(r *rows) {
	l.openRows.Remove(&r.link)
	if l.numRows.Add(-1) == 0 && l.handle.conn == nil && l.unreturned.Load() == 0 {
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
