package sqlpool

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

const (
	// A short spike is over before a dial is, so only a few dials start at first.
	baseDialWindow = 2
	// When no connection comes back during a whole dial, only dials can serve the waiters.
	wideDialWindow = 32

	minDialPause = 10 * time.Millisecond
	maxDialPause = 500 * time.Millisecond

	// A dial that began while the network was silent can hang until DialTimeout, long after the network is back.
	// One that takes this long, and three times the usual, has stalled: the opener stops counting on it.
	minStalledAfter = time.Second
	maxStalledDials = 4
	stalledPoll     = 250 * time.Millisecond
)

// opener decides when to dial. All but wake and mean is guarded by the pool's mutex.
type opener struct {
	wake    chan struct{}
	mean    atomic.Int64 // duration of a successful dial
	dials   []*dial      // in flight, the oldest first
	stalled int          // how many of them have stalled
	window  int          // how many may be in flight while none has failed

	lastErr error // of the latest dial to end; nil if it succeeded
	pause   time.Duration
	retryAt time.Duration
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
	if room <= 0 || p.life.closing || p.steering.suspended {
		return 0
	}
	return min(room, p.dialsNeededLocked())
}

func (p *Pool) dialsNeededLocked() int {
	unserved := max(p.waiters.len()-p.numExpected, 0)
	return unserved + p.idleLackingLocked() - (len(p.opener.dials) - p.opener.stalled)
}

// idleLackingLocked returns how many connections MinIdle calls for. It asks for none that MaxIdle would close
// again as soon as the busy ones come back.
func (p *Pool) idleLackingLocked() int {
	if p.cfg.MinIdle == 0 || p.wrapped.inDemandLocked() {
		return 0
	}
	if p.isEmbedded() { // a spare would be a second, empty :memory: database
		return max(min(p.cfg.MinIdle, p.limits.idleCap())-p.liveLocked(), 0)
	}
	return max(min(p.cfg.MinIdle-len(p.freeConn)-p.numChecking, p.limits.idleCap()-p.liveLocked()), 0)
}

// startDialsLocked starts the dials that are wanted and allowed. It returns when to look again unprompted, or 0.
func (p *Pool) startDialsLocked(now time.Duration) time.Duration {
	o := &p.opener
	p.countStalledLocked(now)
	wanted, window := p.dialsWantedLocked(), o.window
	if wanted > 0 && o.lastErr != nil && now < o.retryAt {
		return o.retryAt - now
	}
	if o.lastErr != nil || o.stalled > 0 {
		window = 1
	}
	hanging := slices.DeleteFunc(slices.Clone(o.dials[:o.stalled]), func(d *dial) bool { return d.withdrawn || d.killing.Load() })
	if len(hanging) >= maxStalledDials {
		wanted = 0
	}
	for range min(wanted, window-(len(o.dials)-o.stalled)) {
		p.startDialLocked(p.dialValuesLocked(), nil, now)
	}
	// With no room for more, one slot goes to a new attempt. The oldest goes on, in case dials are merely slow.
	if wanted <= 0 && len(hanging) > 1 && o.stalled == len(o.dials) && p.dialsNeededLocked() > 0 {
		hanging[len(hanging)-1].withdraw()
	}
	if len(o.dials) > 0 {
		return stalledPoll
	}
	return 0
}

func stalledAfter(usual time.Duration) time.Duration { return max(minStalledAfter, 3*usual) }

func (p *Pool) countStalledLocked(now time.Duration) {
	o := &p.opener
	o.stalled = 0
	// Where data may live in the connection, a second one is no substitute for the first.
	for p.dialect.Replaceable && o.stalled < len(o.dials) && now-o.dials[o.stalled].startedAt >= stalledAfter(o.meanDial()) {
		o.stalled++
	}
}

func (d *dial) withdraw() {
	d.withdrawn = true
	go d.cancel() // cancelling runs the code of contexts that the driver derived
}

// startDialLocked takes a slot for a dial that has the values of a context, and not its end.
func (p *Pool) startDialLocked(values context.Context, victim *dialect.Server, now time.Duration) *dial {
	p.counters.Dials++
	ctx, cancel := context.WithCancel(context.WithoutCancel(values))
	d := &dial{serial: p.counters.Dials, startedAt: now, holdsAtStart: p.holds.count, victim: victim, cancel: cancel}
	p.opener.dials = append(p.opener.dials, d)
	wake(p.opener.wake) // to watch it
	go func() {
		defer cancel()
		result, err := p.runDial(ctx, d)
		p.endDial(d, result, err)
		if err != nil && p.running.Err() == nil && ctx.Err() == nil && !errors.Is(err, errWrappedBusy) {
			p.log.warn("cannot open a connection", slog.String("error", dialErrorText(err)))
		}
		if err == nil {
			p.observe(dialSample, result.took)
		}
	}()
	return d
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

func (p *Pool) endDial(d *dial, result dialResult, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.opener.dials = slices.DeleteFunc(p.opener.dials, func(other *dial) bool { return other == d })
	p.countStalledLocked(now)
	p.endKillLocked(d, result.kill, err, now)
	switch {
	case err == nil:
		p.dialSucceededLocked(d, result, now)
	case !d.withdrawn && !p.life.closing && !errors.Is(err, errWrappedBusy):
		p.dialFailedLocked(err, now)
	}
	p.announceLocked()
	p.wakeOpenerLocked()
}

func (p *Pool) dialSucceededLocked(d *dial, result dialResult, now time.Duration) {
	o, c := &p.opener, result.conn
	o.lastErr, o.pause = nil, 0
	p.timings.dial.add(result.took)
	o.mean.Store(int64(runningMean(o.meanDial(), result.took)))
	for _, overtaken := range o.dials[:o.stalled] {
		if !overtaken.killing.Load() && now-overtaken.startedAt > stalledAfter(now-d.startedAt) {
			overtaken.withdraw()
		}
	}
	p.noteGreetingLocked(c)

	c.openedAt, c.usedAt, c.provenAt, c.clearedOf = now, now, now, p.suspicions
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
	o := &p.opener
	p.counters.DialFailures++
	o.lastErr, o.window = err, baseDialWindow
	o.pause = min(max(2*o.pause, minDialPause), maxDialPause)
	o.retryAt = now + o.pause/2 + rand.N(o.pause/2)
	// With nothing open and no other dial to hope for, waiting would only hide the reason.
	if p.liveLocked() == 0 && len(o.dials) == o.stalled && !p.steering.suspended {
		p.failWaitersLocked(err, now)
	}
}
