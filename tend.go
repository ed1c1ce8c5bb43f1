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
// dial would, overdueLocked is called, and they stop counting on it if another connection is as good.
func (p *Pool) tend(ctx context.Context, c *poolConn, work func(context.Context) error, overdueLocked func()) (*task, error) {
	ctx, cancel := withTimeout(ctx, p.cfg.CheckTimeout)
	defer cancel()
	t := startTask(func() error { return work(ctx) })

	overdue := time.After(max(minPatience, 2*p.opener.meanDial()))
	for {
		select {
		case <-t.done:
			return t, t.err
		case <-ctx.Done():
			return t, ctx.Err()
		case <-overdue:
			p.mu.Lock()
			if p.dialect.Replaceable {
				p.stopExpectingLocked(c)
			}
			overdueLocked()
			p.supplyLocked(p.now())
			p.mu.Unlock()
		}
	}
}
