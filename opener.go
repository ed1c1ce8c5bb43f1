package sqlpool

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// A short spike is over before a dial is, so only a few dials start at first.
	baseDialWindow = 2
	// When no connection comes back during a whole dial, only dials can serve the waiters.
	wideDialWindow = 32

	minDialPause = 10 * time.Millisecond
	maxDialPause = 500 * time.Millisecond
)

// opener decides when to dial. All but wake and mean is guarded by the pool's mutex.
type opener struct {
	wake   chan struct{}
	mean   atomic.Int64 // duration of a successful dial
	dials  []*dial      // in flight, the oldest first
	window int          // how many may be in flight while none has failed

	lastErr error // of the latest dial to end; nil if it succeeded
	pause   time.Duration
	retryAt time.Duration
}

// dial is one attempt to open a connection. It takes a slot from its start.
type dial struct {
	startedAt    time.Duration
	holdsAtStart uint64
}

func (o *opener) meanDial() time.Duration { return time.Duration(o.mean.Load()) }

// runOpener starts dials until the pool closes.
func (p *Pool) runOpener() {
	for {
		p.mu.Lock()
		pause := p.startDialsLocked(p.now())
		p.mu.Unlock()
		var retry <-chan time.Time
		if pause > 0 {
			retry = time.After(pause)
		}
		select {
		case <-p.running.Done():
			return
		case <-p.opener.wake:
		case <-retry:
		}
	}
}

func (p *Pool) wakeOpenerLocked() {
	if p.dialsWantedLocked() > 0 {
		wake(p.opener.wake)
	}
}

// dialsWantedLocked returns how many more dials the pool has both use and room for.
func (p *Pool) dialsWantedLocked() int {
	room := p.limits.limit - p.numOpen - len(p.opener.dials)
	if room <= 0 || p.life.closing {
		return 0
	}
	unserved := max(p.waiters.len()-p.numExpected, 0)
	return min(room, unserved+p.idleLackingLocked()-len(p.opener.dials))
}

// idleLackingLocked returns how many connections MinIdle calls for. It asks for none that MaxIdle would close
// again as soon as the busy ones come back.
func (p *Pool) idleLackingLocked() int {
	if p.cfg.MinIdle == 0 || p.wrapped.inDemandLocked() {
		return 0
	}
	return max(min(p.cfg.MinIdle-len(p.freeConn)-p.numChecking, p.limits.idleCap()-p.liveLocked()), 0)
}

// startDialsLocked starts the dials that are wanted and allowed. It returns when to look again unprompted, or 0.
func (p *Pool) startDialsLocked(now time.Duration) time.Duration {
	o := &p.opener
	wanted, window := p.dialsWantedLocked(), o.window
	if wanted > 0 && o.lastErr != nil {
		if now < o.retryAt {
			return o.retryAt - now
		}
		window = 1
	}
	for range min(wanted, window-len(o.dials)) {
		values := p.dialValuesLocked()
		d := &dial{startedAt: now, holdsAtStart: p.holds.count}
		o.dials = append(o.dials, d)
		p.counters.Dials++
		go p.runDial(values, d)
	}
	return 0
}

// dialValuesLocked returns the context of the oldest waiter that has no dial of its own yet. Connectors read
// credentials and trace ids from it.
func (p *Pool) dialValuesLocked() context.Context {
	skip := len(p.opener.dials)
	for w := range p.waiters.order.All() {
		if skip == 0 {
			return w.ctx
		}
		skip--
	}
	return context.Background()
}

func (p *Pool) runDial(values context.Context, d *dial) {
	c, err := p.openWithin(context.WithoutCancel(values), p.cfg.DialTimeout)
	if err != nil && p.running.Err() == nil {
		p.log.warn("cannot open a connection", errorAttr(err))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.opener.dials = slices.DeleteFunc(p.opener.dials, func(other *dial) bool { return other == d })
	if err != nil {
		p.dialFailedLocked(err, now)
	} else {
		p.dialSucceededLocked(c, d, now)
	}
	p.announceLocked()
	p.wakeOpenerLocked()
}

func (p *Pool) dialSucceededLocked(c *poolConn, d *dial, now time.Duration) {
	o := &p.opener
	o.lastErr, o.pause = nil, 0
	o.mean.Store(int64(runningMean(o.meanDial(), now-d.startedAt)))

	c.usedAt, c.provenAt, c.clearedOf = now, now, p.suspicions
	if n := len(p.freeConn); n > 0 && p.freeConn[n-1].kept.some {
		c.usedAt = p.freeConn[n-1].usedAt - 1 // it must not take the turn of a connection that carries state
	}
	p.moveLocked(c, stateChecking)
	p.offerLocked(c, now)

	switch {
	case p.waiters.len() == 0:
	case p.holds.count == d.holdsAtStart:
		o.window = max(o.window, wideDialWindow)
	default:
		o.window++
	}
}

func (p *Pool) dialFailedLocked(err error, now time.Duration) {
	if p.life.closing {
		return
	}
	o := &p.opener
	p.counters.DialFailures++
	o.lastErr, o.window = err, baseDialWindow
	o.pause = min(max(2*o.pause, minDialPause), maxDialPause)
	o.retryAt = now + o.pause/2 + rand.N(o.pause/2)
	// With nothing open and no other dial to hope for, waiting would only hide the reason.
	if p.liveLocked() == 0 && len(o.dials) == 0 {
		p.failWaitersLocked(err, now)
	}
}

// Warm waits until the pool holds the connections that [Config.MinIdle] calls for. It returns the error of a dial that
// fails meanwhile, or that of ctx. The pool keeps trying either way. With MinIdle 0 there is nothing to wait for.
func (p *Pool) Warm(ctx context.Context) error {
	p.mu.Lock()
	failures := p.counters.DialFailures
	p.mu.Unlock()
	var result error
	err := p.waitUntil(ctx, func() bool {
		switch {
		case p.life.closing:
			result = ErrClosed
		case p.idleLackingLocked() == 0:
		case p.counters.DialFailures > failures && p.opener.lastErr != nil:
			result = p.opener.lastErr
		default:
			return false
		}
		return true
	})
	if err != nil {
		return err
	}
	return result
}
