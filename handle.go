package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/chain"
	"github.com/sqlpool/sqlpool/internal/dialect"
)

// handle is what database/sql takes for a connection. It is bound to a real one for a single use.
//
// database/sql calls a handle, and its statements, rows and transactions, under one lock. That lock guards the fields.
type handle struct {
	pool      *Pool
	conn      *poolConn  // nil while unbound
	lease     *lease     // non-nil inside a Conn
	probation *probation // nil unless IsValid may be hidden
	bindsLate bool       // unbound, and will borrow at its first use
	finished  bool       // has told database/sql to close it

	loan
	open atomic.Int32 // transactions, statements and counted rows; a Conn reads it without the lock
}

// loan is what a handle knows about its present use of a connection.
type loan struct {
	inDriver     bool            // a call has not returned, so it panicked
	skipped      bool            // the last call returned ErrSkip, so the next is its Prepare
	sawBadConn   bool            // the driver returned ErrBadConn
	timedOut     bool            // QueryTimeout ended a call
	readOnlyTx   bool            // the caller asked for a read-only transaction, which is open
	txUndecided  bool            // a transaction may have outlived its Rollback
	implicitTx   bool            // a statement ran with autocommit off, outside a Tx
	spareTries   int32           // see retried
	transactions int             // begun and not ended
	rowsCtx      context.Context // of the last query, whose rows may still be read under it
	ownStmts     chain.Chain[stmt]
}

var (
	_ driver.ConnBeginTx        = (*handle)(nil)
	_ driver.ConnPrepareContext = (*handle)(nil)
	_ driver.ExecerContext      = (*handle)(nil)
	_ driver.NamedValueChecker  = (*handle)(nil)
	_ driver.Pinger             = (*handle)(nil)
	_ driver.QueryerContext     = (*handle)(nil)
	_ driver.SessionResetter    = (*handle)(nil)
	_ driver.Validator          = (*handle)(nil)
)

// DriverConn returns the driver's own connection, given the argument of a [sql.Conn.Raw] or [Conn.Raw] callback.
// It is valid only during that callback. A value that does not come from a pool is returned as it is,
// so the same code works with a plain DB.
func DriverConn(raw any) any {
	h, ok := raw.(*handle)
	if !ok {
		return raw
	}
	c, err := h.bound(context.Background())
	if err != nil {
		h.pool.log.warn("DriverConn found no connection to return", errorAttr(err))
		return nil
	}
	return DriverConn(c.raw)
}

// quietCancel is the longest wait whose cancellation is ordinary and not worth a warning.
const quietCancel = time.Second

// bind borrows a connection for a caller of the DB.
func (h *handle) bind(ctx context.Context) (err error) {
	if h.pool.returns.hidden() {
		return errHiddenValidator
	}
	if h.conn, err = h.pool.borrow(ctx); err == nil {
		h.beginTrail()
		return nil
	}
	failure, ok := err.(*waitError)                                  //nolint:errorlint // borrow does not wrap it
	if !ok || failure.dialErr != nil || failure.cause != ctx.Err() { //nolint:errorlint // the very same value
		return err
	}
	// Code written for database/sql compares with ==, so the explanation goes to the log.
	if failure.Timeout() || failure.waited > quietCancel {
		h.pool.log.warn("a caller gave up waiting for a connection", errorAttr(failure))
	}
	return failure.cause
}

// framesToBorrower is how far above the handle's own frames a program's call on the DB lies, with no ORM in between.
const framesToBorrower = 8

func (h *handle) beginTrail() {
	if c := h.conn; c.trail != nil {
		c.trail.begin(c.loans, callsite.Borrower(2, framesToBorrower))
	}
}

// bound returns the handle's connection.
func (h *handle) bound(ctx context.Context) (*poolConn, error) {
	if h.bindsLate {
		if err := h.bind(ctx); err != nil {
			return nil, err
		}
		h.bindsLate = false
	}
	if h.conn == nil || h.lease.isEnding() {
		return nil, sql.ErrConnDone
	}
	if h.conn.stuck != nil || h.probation.failed() {
		return nil, driver.ErrBadConn
	}
	return h.conn, nil
}

// unbind ends the loan, and returns the connection with the reason, if any, not to use it again.
func (h *handle) unbind(rejected bool) (*poolConn, closeReason) {
	c := h.conn
	h.settleRows()
	for s := range h.ownStmts.All() {
		c.stmts.doom(s.disown())
	}
	// The writes of statements sent straight to the DB are not this borrower's to lose.
	if h.implicitTx && !c.kept.uncommitted && c.stuck == nil {
		c.session.Began()
	}
	reason := stillWanted
	switch {
	case h.timedOut && (h.pool.driver.Blocks != dialect.BlocksNever || !c.valid()):
		reason = closedQueryTimeout
	// Inside a transaction database/sql overlooks ErrBadConn, and a connection that holds data is worth the risk.
	case h.sawBadConn && (rejected || h.pool.dialect.Replaceable), c.stuck != nil, rejected && c.interrupted:
		reason = c.causeOfDeath()
	case rejected || h.inDriver:
		reason = closedDiscarded
	case h.txUndecided && c.interrupted:
		reason = closedCanceled
	case h.transactions > 0 || h.txUndecided && c.valid():
		reason = closedResetFailed
	}
	h.conn, h.loan = nil, loan{}
	return c, reason
}

// giveBack returns the connection to the pool and reports whether it went idle.
func (h *handle) giveBack(rejected bool) bool {
	c, reason := h.unbind(rejected)
	if reason != stillWanted {
		h.pool.discard(c, reason)
		return false
	}
	return h.pool.release(c)
}

// ResetSession is database/sql taking a kept handle for a new caller. It must not wait: it holds a lock that the
// handle's last user may need for Result.RowsAffected or Stmt.Close, while holding the connection we would wait for.
// ErrBadConn sends database/sql on to Connect.
func (h *handle) ResetSession(ctx context.Context) error {
	if h.conn != nil && h.probation != nil && h.probation.calls > 0 {
		h.pool.missReturn() // the last caller has gone
		return driver.ErrBadConn
	}
	if h.conn != nil {
		return nil
	}
	if h.conn = h.pool.tryBorrow(ctx); h.conn != nil {
		h.beginTrail()
		h.pool.forgetSpentTries()
		return nil
	}
	// A DB that has just been given a limit may have no Connect to go on to.
	if h.pool.followDB(); h.pool.dbLimit.Load() != 0 {
		h.bindsLate = true
		return nil
	}
	h.pool.spentTries.Add(1)
	h.finished = true
	return driver.ErrBadConn
}

// IsValid is database/sql ending a use, which gives the connection back. The handle is worth keeping only if that
// connection went idle.
func (h *handle) IsValid() bool {
	if h.lease != nil {
		h.lease.unbind(false)
		return false
	}
	h.probation.pass()
	h.bindsLate = false
	h.finished = h.conn == nil || !h.giveBack(false) || !h.pool.reusesHandles()
	return !h.finished
}

// Close on a handle that is still bound means that database/sql skipped IsValid, as it does after ErrBadConn.
func (h *handle) Close() error {
	h.finished, h.bindsLate = true, false
	h.probation.stop()
	if h.lease != nil {
		h.lease.unbind(true)
	} else if h.conn != nil {
		h.giveBack(true)
	}
	return nil
}

// CheckNamedValue lets every argument through. They are converted when the connection and statement are known.
func (h *handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) Ping(ctx context.Context) error {
	c, err := h.bound(ctx)
	if err != nil || c.pinger == nil {
		return err
	}
	return timedErr(ctx, h, dialect.BlocksAnywhere, c.pinger.Ping)
}

// enter precedes every call into the driver that may reach the server.
func (h *handle) enter() {
	h.probation.callBegins()
	h.lease.callBegins()
	h.settleRows()
	h.inDriver, h.skipped = true, false
}

// leave follows it, and returns the error to report.
func (h *handle) leave(ctx context.Context, err error) error {
	h.inDriver = false
	h.probation.callEnded()
	h.lease.callReturned()
	switch err {
	case nil:
		h.conn.interrupted = false
		h.conn.noteEnded(ctx) // a cancel can land just as the call succeeds
	case driver.ErrSkip: //nolint:errorlint // database/sql compares it with ==
		h.skipped = true
	default:
		h.conn.noteEnded(ctx)
		h.sawBadConn = h.sawBadConn || errors.Is(err, driver.ErrBadConn)
		h.noteFault(err)
		err = h.blameTimeout(ctx, err)
		h.killIfKept()
	}
	return err
}

// settleRows looks back at the last query. Its rows are the driver's own, so a cancel while they were read went unseen.
func (h *handle) settleRows() {
	if h.rowsCtx != nil {
		h.conn.noteEnded(h.rowsCtx)
		h.rowsCtx = nil
	}
}
