package sqlpool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

const (
	// idleClosesPerSweep lets a pool shrink by degrees after a burst, in case another follows.
	idleClosesPerSweep = 8

	minSweepPeriod = 10 * time.Millisecond
	maxSweepPeriod = time.Second
)

// runHealth patrols the idle connections until the pool closes.
func (p *Pool) runHealth() {
	for sweptAt := p.now(); ; {
		p.followDB()
		p.mu.Lock()
		period := min(p.limits.idleTimeout, p.limits.maxLifetime, p.pingEvery, p.cfg.LeakAfter) / 4
		p.mu.Unlock()
		select {
		case <-p.running.Done():
			return
		case <-p.healthWake:
		case <-time.After(sweptAt + min(max(period, minSweepPeriod), maxSweepPeriod) - p.now()):
			p.mu.Lock()
			now := p.now()
			sweptAt = now
			p.sweepLocked(now)
			p.rereadServerLimitLocked(now)
			p.patrolLocked(now)
			leaks := p.newLeaksLocked(now)
			p.mu.Unlock()
			p.reportLeaks(leaks)
		}
	}
}

// sweepLocked closes the idle connections that are too old, too many or unused for too long.
func (p *Pool) sweepLocked(now time.Duration) {
	closedForIdleness := 0
	for _, c := range slices.Clone(p.freeConn) {
		switch {
		case p.expiredLocked(c, now):
			p.retireLocked(c, closedMaxLifetime)
		case c.guardsState():
		case p.liveLocked() > p.limits.limit || len(p.freeConn) > p.limits.idleCap():
			p.retireLocked(c, closedSurplus)
		case p.idleTooLongLocked(c, now) && len(p.freeConn) > p.cfg.MinIdle && closedForIdleness < idleClosesPerSweep:
			closedForIdleness++
			p.retireLocked(c, closedIdleTimeout)
		}
	}
}

// patrolLocked pings the idle connections that have been quiet for CheckInterval. One that carries state is left
// alone, because a caller who came during the ping would get another.
func (p *Pool) patrolLocked(now time.Duration) {
	for _, c := range slices.Backward(slices.Clone(p.freeConn)) {
		if p.canCheck(c) && !c.kept.some && now-c.provenAt >= c.pingEvery {
			p.checkLocked(c)
		}
	}
}

func (p *Pool) canCheck(c *poolConn) bool {
	return (c.pinger != nil || p.cfg.CheckQuery != "") && !p.dialect.Scripted
}

// isStale reports whether a connection has gone unused for too long to be lent without a ping.
func (p *Pool) isStale(c *poolConn, now time.Duration) bool {
	return now-c.usedAt > p.cfg.CheckAfter && p.canCheck(c)
}

// needsCheck reports whether an idle connection must go through checkLocked before it is lent.
func (p *Pool) needsCheck(c *poolConn, now time.Duration) bool {
	return p.isStale(c, now) && !c.kept.some
}

// suspectAllLocked has every connection prove itself before it is lent again: what killed one has often killed all.
// The idle ones are checked together, so that a caller pays for one timeout and not for one each.
func (p *Pool) suspectAllLocked() {
	if p.dialect.Scripted {
		return
	}
	p.suspicions++
	for len(p.freeConn) > 0 {
		p.checkLocked(p.freeConn[len(p.freeConn)-1])
	}
}

// checkLocked pings c in the background. The ping is the pool's, so no caller's cancel can cost the connection,
// and a waiter takes whichever connection is ready first.
func (p *Pool) checkLocked(c *poolConn) {
	if !p.canCheck(c) {
		p.retireLocked(c, closedCheckFailed)
		return
	}
	p.moveLocked(c, stateChecking)
	// A driver may have dropped that connection for being read-only, which a ping would not show of the others.
	c.wantsSurvey = c.clearedOf != p.suspicions
	go p.check(c, p.suspicions)
}

func (p *Pool) check(c *poolConn, suspicions uint64) {
	ctx := context.Background()
	if p.dialect.Replaceable {
		ctx = p.running // no reason to finish once the pool is closed
	}
	t, err := p.tend(ctx, c, c.probe, func() {
		if c.clearedOf == p.suspicions {
			p.suspectAllLocked()
		}
	})

	reason := closedCheckFailed
	switch {
	case err == nil:
	case ctx.Err() != nil:
		reason = closedWithPool
	case t.ended() && c.interrupted:
		reason = closedCanceled
	default:
		defer p.log.warn("closed a connection that failed its check", errorAttr(err)) // once its slot is on its way back
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if err != nil {
		p.retireAfterLocked(c, reason, t)
		p.supplyLocked(now)
		return
	}
	c.provenAt, c.clearedOf = now, suspicions
	p.offerLocked(c, now)
}

// probe makes one round trip.
func (c *poolConn) probe(ctx context.Context) error {
	if c.inKeptTransaction() {
		return nil // a new connection would be no substitute, so its owner had better meet the failure
	}
	// First, because some drivers ping here too after a pause, and should do so on the pool's time.
	if c.resetter != nil {
		c.driverResetAt = c.pool.now()
		if err := c.resetter.ResetSession(ctx); err != nil {
			return err
		}
	}
	c.interrupted = false
	if err := c.ping(ctx); err != nil || !c.wantsSurvey {
		return err
	}
	return c.pool.resurvey(ctx, c)
}

func (c *poolConn) ping(ctx context.Context) error {
	if query := c.pool.cfg.CheckQuery; query != "" {
		return drivercall.Run(ctx, c.raw, query)
	}
	return c.pinger.Ping(ctx)
}

// tryCheckQuery runs CheckQuery on a new connection until it has worked once. A wrong one would otherwise
// show only as connections that keep being replaced.
func (p *Pool) tryCheckQuery(ctx context.Context, c *poolConn) error {
	if p.cfg.CheckQuery == "" || !p.canCheck(c) || p.checkQueryWorks.Load() {
		return nil
	}
	if err := c.ping(ctx); err != nil {
		return fmt.Errorf("sqlpool: Config.CheckQuery: %w", err)
	}
	p.checkQueryWorks.Store(true)
	return nil
}
