package sqlpool

import (
	"context"
	"time"
)

// driverMayPingAfter is how long after its last ResetSession a driver is expected to use the network in the next.
const driverMayPingAfter = time.Second

// passesDriverReset runs the driver's ResetSession for a new borrower, and discards the connection if that fails.
func (p *Pool) passesDriverReset(ctx context.Context, c *poolConn) bool {
	if c.neverIdle {
		// Nothing to reset; and a driver that refuses all reuse this way must still get one use out of a connection.
		c.neverIdle = false
		return true
	}
	if c.kept.some && (c.inKeptTransaction() || p.isStale(c, c.lentAt)) {
		return p.passesCheckInTurn(ctx, c)
	}
	if c.resetter == nil {
		// Only a ping can tell whether a cancel cost this driver its connection.
		return !c.interrupted || !p.canCheck(c) || p.passesCheckInTurn(ctx, c)
	}
	bounded := ctx
	if c.lentAt-c.driverResetAt >= driverMayPingAfter {
		var cancel context.CancelFunc
		bounded, cancel = withTimeout(ctx, p.cfg.CheckTimeout)
		defer cancel()
	}
	c.driverResetAt = c.lentAt
	if c.resetter.ResetSession(bounded) == nil {
		c.interrupted = false
		return true
	}
	c.noteEnded(ctx)
	p.retireUnused(c, c.causeOfDeath(), nil)
	return false
}

// retireUnused retires a lent connection that reached no borrower, so that this was no loan and no hold.
func (p *Pool) retireUnused(c *poolConn, reason closeReason, user *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counters.Acquires--
	p.retireAfterLocked(c, reason, user)
}

// passesCheckInTurn pings a connection that carries state on its borrower's time, so that no other overtakes it.
func (p *Pool) passesCheckInTurn(ctx context.Context, c *poolConn) bool {
	ctx, cancel := withTimeout(context.WithoutCancel(ctx), p.cfg.CheckTimeout)
	defer cancel()
	reason := closedCheckFailed
	if c.interrupted {
		reason = closedCanceled
	}
	t := startTask(func() error { return c.probe(ctx) })
	if t.endsWith(ctx) && t.err == nil {
		return true
	}
	p.retireUnused(c, reason, t)
	return false
}
