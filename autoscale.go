package sqlpool

import (
	"time"

	"github.com/sqlpool/sqlpool/internal/autoscale"
)

// startAutoscale puts the limit in the hands of a controller, which only reads what the pool counts anyway.
func (p *Pool) startAutoscale() {
	p.mu.Lock()
	defer p.mu.Unlock()
	controller := autoscale.New(p.sampleLocked())
	p.scaleLocked(controller.Limit())
	go p.runAutoscale(controller)
}

func (p *Pool) runAutoscale(controller *autoscale.Controller) {
	ticker := time.NewTicker(autoscale.Period)
	defer ticker.Stop()
	for {
		select {
		case <-p.running.Done():
			return
		case <-ticker.C:
			p.mu.Lock()
			p.scaleLocked(controller.Step(p.sampleLocked()))
			p.mu.Unlock()
		}
	}
}

func (p *Pool) sampleLocked() autoscale.Sample {
	return autoscale.Sample{
		At:        p.now(),
		Min:       p.cfg.MinIdle,
		Max:       p.limits.ceiling,
		Busy:      p.busy.Len(),
		Waiting:   p.waiters.len(),
		Halted:    p.steering.suspended || p.opener.lastErr != nil && p.liveLocked() == 0,
		Waits:     p.counters.WaitCount,
		Ended:     int64(p.holds.count),
		Abandoned: p.counters.Closed.Canceled + p.counters.Closed.QueryTimeout,
		Outwaited: p.holds.outwaited,
		Held:      p.timings.hold.sum,
	}
}

// isOutwaited reports whether a sound connection comes back just as its borrower's deadline has passed, so that
// the time went on something other than the server.
func (c *poolConn) isOutwaited(now time.Duration) bool {
	return now >= c.dueAt && now-c.dueAt < (c.dueAt-c.lentAt)/4 && !c.interrupted
}

// scaleLocked is not changeLimits, which would put off the next patrol each time.
func (p *Pool) scaleLocked(limit int) {
	if limit == p.limits.autoLimit {
		return
	}
	p.limits.autoLimit = limit
	p.limits.derive()
	now := p.now()
	p.sweepLocked(now)
	p.supplyLocked(now)
	p.announceLocked()
}
