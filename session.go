package sqlpool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// SessionMode says what the pool does about statements that change their session, such as SET, USE or a bare BEGIN.
//
// It tells a lease (an Acquire, a sql.Conn or a sql.Tx) from a call straight on the DB. What a lease changes is meant
// for that lease. What is sent straight to the DB is meant for later statements, so it is never undone.
type SessionMode int

// The values of [Config.Session].
const (
	// SessionRestore undoes a lease's changes before the connection is lent again. A change sent straight to the DB
	// stays on the connection that ran it, with one warning. If it would leave a transaction or a table lock open,
	// it gets [ErrSessionStatement], unless MaxOpen is 1.
	SessionRestore SessionMode = iota

	// SessionStrict is SessionRestore, except that every change sent straight to the DB gets [ErrSessionStatement].
	SessionStrict

	// SessionKeep leaves every change in place, as database/sql does.
	SessionKeep
)

var sessionModeNames = [...]string{SessionRestore: "restore", SessionStrict: "strict", SessionKeep: "keep"}

// String returns the mode's name.
func (m SessionMode) String() string {
	if !m.valid() {
		return fmt.Sprintf("SessionMode(%d)", int(m))
	}
	return sessionModeNames[m]
}

func (m SessionMode) valid() bool { return m >= 0 && int(m) < len(sessionModeNames) }

// keptState is what a connection carries for later statements, beyond what every connection starts with.
// It belongs to whoever holds the connection.
type keptState struct {
	some        bool // a statement's effects were left in place
	lasting     bool // some of them outlive a COMMIT
	uncommitted bool // autocommit is off, and statements sent straight to the DB have run since the last COMMIT
}

// guardsState reports whether closing the connection would release a lock or undo a transaction that
// its user still counts on. The pool then never closes it by choice.
func (c *poolConn) guardsState() bool {
	return c.kept.some && (c.kept.uncommitted || c.session.HoldsLock() || c.session.InTransaction())
}

// outlivesDefaultTimers reports whether only timers that the user set may close the connection, as with database/sql.
func (c *poolConn) outlivesDefaultTimers() bool {
	return c.kept.lasting && c.pool.cfg.Session == SessionRestore
}

// inKeptTransaction reports whether a bare BEGIN is open, which a driver's ResetSession may take for a fault.
func (c *poolConn) inKeptTransaction() bool { return c.kept.some && c.session.InTransaction() }

// isLeased reports whether cl runs inside a lease.
func (h *handle) isLeased(cl *call) bool {
	switch {
	case h.lease != nil || h.transactions > 0:
		return true
	case cl.origin == callsite.Unknown:
		cl.origin = callsite.Find(0)
	}
	return cl.origin == callsite.Lease
}

// beforeStatement decides whether cl's effects are allowed and whether they will stay, and tells the session.
func (h *handle) beforeStatement(ctx context.Context, cl *call) error {
	c := h.conn
	c.trail.note(cl.query)
	if c.session.ManualCommit() {
		h.noteImplicitTransaction(cl)
	}
	if cl.effects == nil {
		return nil
	}
	switch {
	case h.lease != nil && h.lease.forSetup, h.pool.cfg.Session == SessionKeep:
		cl.keep = true
	case !h.isLeased(cl):
		if err := h.pool.allowOnDB(cl.effects); err != nil {
			return err
		}
		cl.keep = true
	}
	if h.pool.cfg.TransactionPooling && cl.effects.Leaves&^sqlscan.Open != 0 {
		h.pool.log.warnOnce("with TransactionPooling a change to the session is not undone, and reaches "+
			"the proxy's other clients; make it local to a transaction", slog.String("kind", cl.effects.Kind()))
	}
	effects, args, keep := cl.effects, cl.args, cl.keep
	return timedErr(ctx, h, dialect.BlocksAnywhere, func(ctx context.Context) error {
		return c.session.Before(ctx, effects, args, keep)
	})
}

// afterStatement tells the session how a statement with effects ended.
func (h *handle) afterStatement(cl *call, err error) {
	if h.skipped {
		return
	}
	c, e := h.conn, cl.effects
	c.session.After(e, cl.keep, err)
	if cl.keep && e.Reparses() {
		h.pool.evictAll(c) // they would go on with the old database, sql_mode and character set
	}
	if err == nil && e.Ends&sqlscan.Transaction != 0 {
		h.implicitTx, c.kept.uncommitted = false, false
	}
	if cl.keep && e.Lasting() && (err == nil || e.Batch) && (h.lease == nil || !h.lease.forSetup) {
		c.kept.some = true
		c.kept.lasting = c.kept.lasting || e.Leaves&^sqlscan.Open != 0
	}
}

const (
	leaseCure    = "hold one connection with DB.BeginTx, DB.Conn or Pool.Acquire"
	sessionCures = "set it for every connection in the DSN or Config.InitSQL, or " + leaseCure
)

// allowOnDB applies Config.Session to a statement sent straight to the DB.
func (p *Pool) allowOnDB(e *sqlscan.Effects) error {
	if !e.Lasting() {
		return nil
	}
	cure := sessionCures
	if e.LeavesOpen() {
		cure = leaseCure
	}
	if p.cfg.Session == SessionStrict || e.LeavesOpen() && !p.hasOneConnection() {
		return fmt.Errorf("%w (%s); %s", ErrSessionStatement, e.Kind(), cure)
	}
	p.log.warnOnce("a statement sent straight to the DB changes its session. The change stays on one connection, "+
		"which later statements may or may not get; "+cure, slog.String("kind", e.Kind()))
	return nil
}

func (p *Pool) hasOneConnection() bool {
	p.followDB()
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(p.limits.maxOpen, p.limits.wrappedLimit) == 1
}

// noteImplicitTransaction follows a connection whose baseline has autocommit off, where any statement begins a transaction.
func (h *handle) noteImplicitTransaction(cl *call) {
	switch {
	case h.transactions > 0 || h.pool.cfg.Session == SessionKeep || h.lease != nil && h.lease.forSetup:
	case h.isLeased(cl):
		h.implicitTx = true
	default:
		h.conn.kept.some, h.conn.kept.uncommitted = true, true
		h.pool.log.warnOnce("autocommit is off, so a statement sent straight to the DB leaves a transaction " +
			"open for the connection's next user; use DB.BeginTx, or turn autocommit on")
	}
}

// settleSession takes a new connection's session for its baseline.
func (c *poolConn) settleSession(ctx context.Context) error {
	if err := c.session.Settle(ctx); err != nil {
		return err
	}
	if c.session.InTransaction() {
		return errors.New("sqlpool: Config.InitSQL or Config.OnConnect left a transaction open")
	}
	return c.restoreSession(ctx)
}

// restoreSession undoes what the last borrower did to the session.
func (c *poolConn) restoreSession(ctx context.Context) error {
	if !c.session.Dirty() {
		return nil
	}
	err := c.session.Restore(ctx)
	if errors.Is(err, dialect.ErrUnrestorable) && c.guardsState() {
		c.pool.log.warn("a connection keeps a borrower's changes, because closing it would release "+
			"a lock that was taken straight on the DB", errorAttr(err))
		return nil
	}
	return err
}
