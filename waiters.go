package sqlpool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sqlpool/sqlpool/internal/chain"
)

// grant is the one answer that a waiter gets.
type grant struct {
	conn *poolConn
	err  error
}

// waiter is a caller without a connection.
type waiter struct {
	link     chain.Link[waiter]
	id       uint64
	answer   chan grant      // has room for the answer, so that sending never blocks
	ctx      context.Context // its values go to a dial made for this waiter
	since    time.Duration   // when the caller first asked
	queuedAt time.Duration   // later than since, if its first connection turned out to be dead
	deadline time.Duration   // the caller's own, or never
	waited   time.Duration   // set when it leaves the queue
	atLimit  bool            // no dial or ping could have served it; database/sql counts only such waits
}

// waitQueue holds the waiters. All but spare is guarded by the pool's mutex.
type waitQueue struct {
	connRequests map[uint64]chan grant // the waiters that have had no answer yet
	order        chain.Chain[waiter]   // the same, the oldest first
	lastID       uint64
	peak         int // of len, since connRequests was made

	timer   *time.Timer   // one for all: with a fixed AcquireTimeout, the oldest waiter is the next to reach it
	timerAt time.Duration // when it fires; 0 if it is not set

	spare sync.Pool // of *waiter; per pool, because a channel cannot leave its synctest bubble
}

// keptQueueSize is the longest queue whose memory is kept for the next.
const keptQueueSize = 4096

func (q *waitQueue) len() int { return q.order.Len() }

func (q *waitQueue) add(w *waiter) {
	if q.connRequests == nil {
		q.connRequests = make(map[uint64]chan grant)
	}
	q.lastID++
	w.id = q.lastID
	q.connRequests[w.id] = w.answer
	if w.since == w.queuedAt {
		q.order.Append(&w.link, w)
	} else {
		q.reinsert(w)
	}
	q.peak = max(q.peak, q.len())
}

// reinsert gives its place back to a caller whose connection turned out to be dead.
// It was served as the oldest or as the newest, so its place is near one end.
func (q *waitQueue) reinsert(w *waiter) {
	before := q.order.Last()
	if before != nil && w.since < before.since && w.since-q.order.First().since < before.since-w.since {
		before = nil
		for next := q.order.First(); next.since <= w.since; next = next.link.Next() {
			before = next
		}
	}
	for before != nil && w.since < before.since {
		before = before.link.Prev()
	}
	if before == nil {
		q.order.Prepend(&w.link, w)
	} else {
		q.order.InsertAfter(&before.link, &w.link, w)
	}
}

func (q *waitQueue) remove(w *waiter) {
	delete(q.connRequests, w.id)
	q.order.Remove(&w.link)
	if q.len() == 0 && q.peak > keptQueueSize {
		q.connRequests, q.peak = nil, 0 // maps never shrink
	}
}

// next returns the waiter to serve: the oldest, unless it has too little time left to use a connection.
//
// Under overload, first come first served gives each caller its connection just before its deadline. The statement is
// then cancelled, which costs the connection, and next to no work succeeds. The newest waiter has the most time.
func (q *waitQueue) next(now time.Duration, holds *holdTimes) *waiter {
	oldest := q.order.First()
	if oldest.deadline != never && oldest.deadline-now < holds.needed(oldest.deadline-oldest.since) {
		return q.order.Last()
	}
	return oldest
}

// enqueueLocked adds a waiter that first asked at since. A zero deadline means none.
func (p *Pool) enqueueLocked(ctx context.Context, deadline time.Time, since, now time.Duration) (*waiter, error) {
	if p.life.closing {
		return nil, ErrClosed
	}
	queued := p.busy.Len() + p.waiters.len() - p.limits.limit // negative while the limit has room for this caller
	// What Autoscale holds back is room all the same.
	if queued-(p.limits.ceiling-p.limits.limit) >= p.cfg.MaxWaiters {
		p.counters.Rejected++
		return nil, &waitError{cause: ErrTooManyWaiters, situation: p.situationLocked(now)}
	}

	w, ok := p.waiters.spare.Get().(*waiter)
	if !ok {
		w = &waiter{answer: make(chan grant, 1)}
	}
	w.ctx, w.since, w.queuedAt, w.deadline, w.atLimit = ctx, since, now, never, queued >= 0
	if !deadline.IsZero() {
		w.deadline = min(deadline.Sub(p.startedAt), never)
	}
	if w.atLimit {
		p.counters.WaitCount++
	}
	p.waiters.add(w)
	p.armTimeoutLocked(w, now)
	p.supplyLocked(now)
	return w, nil
}

func (p *Pool) dequeueLocked(w *waiter, now time.Duration) {
	p.waiters.remove(w)
	w.waited = max(now-w.queuedAt, 0)
	p.timings.wait.add(w.waited)
	if w.atLimit {
		p.counters.WaitDuration += w.waited
	}
	if p.waiters.len() == 0 {
		p.opener.window = baseDialWindow
	}
}

func (p *Pool) failLocked(w *waiter, err error, now time.Duration) {
	p.dequeueLocked(w, now)
	w.answer <- grant{err: err}
}

// lendToWaiterLocked takes the next waiter out of the queue. Its answer must follow, through hand.
func (p *Pool) lendToWaiterLocked(c *poolConn, now time.Duration) *waiter {
	p.lendLocked(c, now)
	w := p.waiters.next(now, &p.holds)
	p.dequeueLocked(w, now)
	c.dueAt = w.deadline
	if p.cfg.MinIdle > 0 {
		p.wakeOpenerLocked() // c counted towards MinIdle if it was being checked
	}
	return w
}

// hand does nothing on a nil waiter.
func (w *waiter) hand(c *poolConn) {
	if w != nil {
		w.answer <- grant{conn: c}
	}
}

func (p *Pool) failWaitersLocked(err error, now time.Duration) {
	for w := range p.waiters.order.All() {
		p.failLocked(w, err, now)
	}
}

// await blocks until w has its answer or ctx ends.
func (p *Pool) await(ctx context.Context, w *waiter) (*poolConn, error) {
	var g grant
	if done := ctx.Done(); done == nil {
		g = <-w.answer
	} else {
		select {
		case g = <-w.answer:
			// With an ended context the first statement would only cost the connection.
			if g.conn != nil && ctx.Err() != nil {
				w.answer <- g
				g = p.giveUp(w, ctx.Err())
			}
		case <-done:
			g = p.giveUp(w, ctx.Err())
		}
	}
	p.observe(waitSample, w.waited)
	w.ctx = nil
	p.waiters.spare.Put(w)
	return g.conn, g.err
}

// giveUp takes w out of the queue. A connection that reached it in the same instant goes back.
func (p *Pool) giveUp(w *waiter, cause error) grant {
	failure := &waitError{cause: cause}
	timedOut := errors.Is(cause, context.DeadlineExceeded)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	failure.waited, failure.situation = now-w.since, p.situationLocked(now)
	if _, unanswered := p.waiters.connRequests[w.id]; unanswered {
		p.dequeueLocked(w, now)
	} else {
		g := <-w.answer // here already, or on its way from a goroutine that needs no lock to send it
		if g.conn == nil {
			return g
		}
		p.counters.Acquires--
		p.offerLocked(g.conn, now)
	}
	if timedOut {
		p.counters.Timeouts++
	}
	return grant{err: failure}
}

// armTimeoutLocked makes sure that the timer fires no later than w's AcquireTimeout. w may be nil.
func (p *Pool) armTimeoutLocked(w *waiter, now time.Duration) {
	q := &p.waiters
	if w == nil || p.cfg.AcquireTimeout >= never {
		return
	}
	due := w.since + p.cfg.AcquireTimeout
	if q.timerAt != 0 && q.timerAt <= due {
		return
	}
	q.timerAt = due
	if q.timer == nil {
		q.timer = time.AfterFunc(due-now, p.expireWaiters)
	} else {
		q.timer.Reset(due - now)
	}
}

func (p *Pool) expireWaiters() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	p.waiters.timerAt = 0
	var failure *waitError // one serves all who expire together
	for w := range p.waiters.order.All() {
		if now-w.since < p.cfg.AcquireTimeout {
			break
		}
		if failure == nil {
			failure = &waitError{cause: ErrAcquireTimeout, waited: p.cfg.AcquireTimeout, situation: p.situationLocked(now)}
		}
		p.counters.Timeouts++
		p.failLocked(w, failure, now)
	}
	p.armTimeoutLocked(p.waiters.order.First(), now)
}
