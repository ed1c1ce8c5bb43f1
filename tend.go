package sqlpool

import (
	"context"
	"time"
)

// minPatience is the least time that waiters are left to count on a connection that is being pinged or cleaned.
const minPatience = 250 * time.Millisecond

// tend runs work on a connection in the checking state, for at most CheckTimeout. It returns work's error, and the
// task, which is still running if the driver ignores its context.
//
// Waiters count on such a connection, so that a ping or a reset causes no dial. Once the work has taken longer than a
// dial would, they stop counting on it, and overdueLocked is called.
func (p *Pool) tend(ctx context.Context, c *poolConn, work func(context.Context) error, overdueLocked func()) (*task, error) {
	ctx, cancel := withTimeout(ctx, p.cfg.CheckTimeout)
	defer cancel()
	t := startTask(func() error { return work(ctx) })

	var overdue <-chan time.Time
	if p.dialect.Replaceable {
		overdue = time.After(max(minPatience, 2*p.opener.meanDial()))
	}
	for {
		select {
		case <-t.done:
			return t, t.err
		case <-ctx.Done():
			return t, ctx.Err()
		case <-overdue:
			p.mu.Lock()
			p.stopExpectingLocked(c)
			overdueLocked()
			p.supplyLocked(p.now())
			p.mu.Unlock()
		}
	}
}
