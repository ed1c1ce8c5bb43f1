package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/sqlpool/sqlpool/internal/chain"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/drivercall"
)

type connState uint8

const (
	stateNew      connState = iota // dialled, and not yet in the pool
	stateIdle                      // in freeConn
	stateBusy                      // lent
	stateChecking                  // being pinged or cleaned
	stateDead                      // closed, or about to be
)

// lifetimeSpread is the largest share of MaxLifetime that a connection may lose.
const lifetimeSpread = 0.1

// poolConn is one physical connection.
type poolConn struct {
	// These do not change.
	pool              *Pool
	raw               driver.Conn
	onLoan            *sql.Conn // holds raw in the wrapped DB; nil without Wrap
	resetter          driver.SessionResetter
	validator         driver.Validator
	pinger            driver.Pinger
	canExec, canQuery bool
	openedAt          time.Duration  // when it joined the pool
	lifeShare         float64        // of MaxLifetime
	serial            int64          // of its dial
	server            dialect.Server // as it was at the dial
	trail             *trail         // nil unless LeakAfter is set
	pingEvery         time.Duration

	// The pool's mutex guards these.
	state               connState
	busyLink            chain.Link[poolConn]
	loans               uint64        // times lent; the borrower may read it
	dueAt               time.Duration // its borrower's deadline, if that had to wait for it
	lentAt              time.Duration
	usedAt              time.Duration // when its last loan ended
	provenAt            time.Duration // when it was last used or pinged
	clearedOf           uint64        // the pool's suspicions when it last proved itself
	expected            bool          // counted in numExpected
	surveyDue           bool          // it is the one to ask the server about itself when it next comes free
	killBegun           bool          // while it was still lent
	isProbe             bool          // to be replaced, to see whether the address now leads to a writable server
	hasClosedStatements bool          // some of stmts were closed by their owners
	neverIdle           bool          // has gone from its dial straight to a borrower, who may read and clear this

	// These belong to whoever holds the connection: its borrower, or the pool's own check, reset or close.
	driverResetAt time.Duration
	interrupted   bool // a context ended in a way that may have cost the connection
	wantsSurvey   bool
	refusedWrite  bool  // and only that survey can tell whether the server has turned read-only
	stuck         *task // an abandoned call, which may still be in the driver; nothing else may touch raw
	spareConns    []Conn
	session       dialect.Session
	kept          keptState
	stmts         connStatements
}

func (p *Pool) newPoolConn(raw driver.Conn, onLoan *sql.Conn) *poolConn {
	c := &poolConn{
		pool: p, raw: raw, onLoan: onLoan,
		canExec: drivercall.CanExec(raw), canQuery: drivercall.CanQuery(raw),
		lifeShare:     1 - lifetimeSpread*rand.Float64(),
		session:       p.dialect.NewSession(raw),
		stmts:         connStatements{sheds: p.sheds.Load()},
		pingEvery:     p.cfg.CheckInterval,
		neverIdle:     true,
		driverResetAt: -never,
	}
	if p.cfg.LeakAfter < never {
		c.trail = new(trail)
	}
	c.resetter, _ = raw.(driver.SessionResetter)
	c.validator, _ = raw.(driver.Validator)
	c.pinger, _ = raw.(driver.Pinger)
	return c
}

// moveLocked is the one place where a connection changes state.
func (p *Pool) moveLocked(c *poolConn, to connState) {
	switch c.state {
	case stateNew:
		p.numOpen++
	case stateIdle:
		p.removeIdleLocked(c)
	case stateBusy:
		p.busy.Remove(&c.busyLink)
	case stateChecking:
		p.numChecking--
		p.stopExpectingLocked(c)
	}
	c.state = to
	switch to {
	case stateIdle:
		c.neverIdle = false
		p.insertIdleLocked(c)
	case stateBusy:
		p.busy.Append(&c.busyLink, c)
	case stateChecking:
		p.numChecking++
		p.numExpected++
		c.expected = true
	}
	if p.life.changed != nil || p.life.closed {
		p.announceLocked()
	}
}

func (p *Pool) stopExpectingLocked(c *poolConn) {
	if c.expected {
		c.expected = false
		p.numExpected--
	}
}

// insertIdleLocked keeps freeConn in order of use, so that a ping does not move a connection up.
func (p *Pool) insertIdleLocked(c *poolConn) {
	n := len(p.freeConn)
	if n == 0 || p.freeConn[n-1].usedAt <= c.usedAt {
		p.freeConn = append(p.freeConn, c)
		return
	}
	at := sort.Search(n, func(i int) bool { return p.freeConn[i].usedAt > c.usedAt })
	p.freeConn = slices.Insert(p.freeConn, at, c)
}

func (p *Pool) removeIdleLocked(c *poolConn) {
	last := len(p.freeConn) - 1
	if p.freeConn[last] == c {
		p.freeConn[last] = nil
		p.freeConn = p.freeConn[:last]
		return
	}
	at := sort.Search(last, func(i int) bool { return p.freeConn[i].usedAt >= c.usedAt })
	at += slices.Index(p.freeConn[at:], c)
	p.freeConn = slices.Delete(p.freeConn, at, at+1)
}

func (p *Pool) expiredLocked(c *poolConn, now time.Duration) bool {
	return now-c.openedAt > p.limits.maxLifetime/2 && p.pastLifetimeLocked(c, now) // the first test is the quick one
}

func (p *Pool) pastLifetimeLocked(c *poolConn, now time.Duration) bool {
	return float64(now-c.openedAt) > float64(p.limits.maxLifetime)*c.lifeShare && c.obeysTimer(p.limits.maxLifetimeSet)
}

func (p *Pool) idleTooLongLocked(c *poolConn, now time.Duration) bool {
	return now-c.usedAt >= p.limits.idleTimeout && c.obeysTimer(p.limits.idleTimeoutSet)
}

func (c *poolConn) obeysTimer(setByUser bool) bool {
	// A mock cannot be opened again once its last connection has closed.
	return !c.pool.dialect.Scripted && !c.guardsState() && (setByUser || !c.outlivesDefaultTimers())
}

// hasChoresLocked reports whether the pool, and not the last borrower, has work for the resetter on this connection.
func (c *poolConn) hasChoresLocked() bool {
	return c.hasClosedStatements || c.surveyDue || c.stmts.sheds != c.pool.sheds.Load()
}

// keepsItsTurnLocked reports whether a program that makes one call at a time depends on getting this very connection
// again. Whoever sends such a connection to be cleaned waits until it is back.
func (c *poolConn) keepsItsTurnLocked() bool { return c.kept.some || !c.pool.dialect.Replaceable }

func (c *poolConn) valid() bool {
	return c.stuck == nil && (c.validator == nil || c.validator.IsValid())
}

// noteEnded remembers if ctx, under which the connection was used, has ended and may have taken the connection along.
func (c *poolConn) noteEnded(ctx context.Context) {
	if ctx.Err() != nil && (c.validator == nil || !c.valid()) {
		c.interrupted = true
	}
}

func (c *poolConn) causeOfDeath() closeReason {
	if c.interrupted {
		return closedCanceled
	}
	return closedBroken
}

// dirty reports whether the last borrower left work for the resetter.
func (c *poolConn) dirty() bool { return len(c.stmts.doomed) > 0 || c.wantsSurvey || c.session.Dirty() }
