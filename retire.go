package sqlpool

import (
	"context"
	"time"
)

// retireLocked is the one way out of the pool. The connection keeps its slot until it is closed, off this goroutine.
func (p *Pool) retireLocked(c *poolConn, reason closeReason) { p.retireAfterLocked(c, reason, nil) }

// retireAfterLocked retires a connection that a task may still be using.
func (p *Pool) retireAfterLocked(c *poolConn, reason closeReason, user *task) {
	p.moveLocked(c, stateDead)
	p.counters.Closed.count(reason)
	// The death of one that is already under suspicion is no news.
	if (reason == closedBroken || reason == closedCheckFailed) && c.clearedOf == p.suspicions {
		p.suspectAllLocked()
	}
	go p.destroy(c, reason, user, c.isProbe)
	p.wakeOpenerLocked()
}

// destroy closes a dead connection and frees its slot, or hands the slot to a replacement.
// A driver that hangs loses the slot all the same.
func (p *Pool) destroy(c *poolConn, reason closeReason, user *task, replace bool) {
	closing := startTask(func() error {
		if user != nil {
			<-user.done
		}
		if c.stuck != nil {
			<-c.stuck.done
		}
		return p.closePhysical(c, reason)
	})
	var err error
	overran := user != nil && !user.endsWithin(unwindGrace)
	if !overran && closing.endsWithin(p.closeTimeout()) {
		err = closing.err
	}

	p.mu.Lock()
	now, tooLate := p.now(), false
	p.numOpen--
	if err != nil && reason == closedWithPool {
		p.life.closeErrs = append(p.life.closeErrs, err)
	}
	switch {
	case c.killBegun || !p.mayStillRun(c, reason, overran):
		if replace && !p.life.closing {
			p.startDialLocked(context.Background(), nil, now)
		}
	case p.killing.Err() != nil:
		p.counters.KillsSkipped++
		tooLate = true
	default:
		p.startDialLocked(p.dialValuesLocked(), &c.server, now)
	}
	p.supplyLocked(now)
	p.announceLocked()
	p.mu.Unlock()
	if tooLate {
		p.warnNotKilled(ErrClosed)
	}
}

// closeTimeout bounds the wait for a driver's Close, even when CheckTimeout is off.
func (p *Pool) closeTimeout() time.Duration {
	if p.cfg.CheckTimeout >= never {
		return defaultCheckTimeout
	}
	return p.cfg.CheckTimeout
}

func (p *Pool) closePhysical(c *poolConn, reason closeReason) error {
	if c.guardsState() && (reason != closedWithPool || c.inKeptTransaction()) {
		p.log.warn("lost a connection that may have held a lock or a transaction begun straight on the DB")
	}
	reusable := p.wrapped != nil && p.wrapped.takesBack(c, reason)
	p.dropStatements(c)
	// A server frees a session's statements with it; an embedded database may not close without them.
	if reusable || !p.dialect.Replaceable {
		reusable = c.closeDoomed() == nil && reusable
	}
	switch {
	case c.onLoan == nil:
		return c.raw.Close()
	case reusable:
		return c.onLoan.Close()
	}
	destroyLoan(c.onLoan)
	return nil
}
