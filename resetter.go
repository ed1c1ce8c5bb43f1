package sqlpool

import (
	"context"
	"errors"
)

// resetter holds the connections that wait to be cleaned. It needs no bound of its own: each is there once at most.
type resetter struct {
	wake    chan struct{}
	backlog []resetJob
	stopped bool
}

type resetJob struct {
	conn     *poolConn
	endLease func(context.Context) error // closes what an Acquire's borrower left open; may be nil
	survey   bool
	done     chan struct{}
}

// resetLocked sends c to be cleaned. The channel closes once c is back in the pool or retired, within CheckTimeout.
func (p *Pool) resetLocked(c *poolConn, endLease func(context.Context) error) <-chan struct{} {
	p.moveLocked(c, stateChecking)
	job := resetJob{conn: c, endLease: endLease, survey: c.surveyDue, done: make(chan struct{})}
	c.hasClosedStatements, c.surveyDue = false, false
	if p.resetter.stopped {
		go p.reset(job) // a borrower that outlived Close
	} else {
		p.resetter.backlog = append(p.resetter.backlog, job)
		wake(p.resetter.wake)
	}
	return job.done
}

// runResetter gives each reset a goroutine, so that a stuck one stalls no other.
func (p *Pool) runResetter() {
	for stopped := false; !stopped; {
		select {
		case <-p.resetter.wake:
		case <-p.running.Done():
			stopped = true
		}
		p.mu.Lock()
		jobs := p.resetter.backlog
		p.resetter.backlog, p.resetter.stopped = nil, stopped
		p.mu.Unlock()
		for _, job := range jobs {
			go p.reset(job)
		}
	}
}

func (p *Pool) reset(job resetJob) {
	c := job.conn
	restored := job.endLease != nil || c.session.Dirty()
	t, err := p.tend(context.Background(), c, func(ctx context.Context) error { return p.clean(ctx, job) }, func() {})

	reason, expected := closedResetFailed, true
	if unfit, ok := errors.AsType[unfitError](err); ok {
		reason = closeReason(unfit)
	} else if err != nil && t.ended() && c.interrupted {
		reason = closedCanceled // a driver without IsValid could not say so earlier
	} else {
		expected = err == nil
	}
	p.mu.Lock()
	if err != nil {
		p.retireAfterLocked(c, reason, t)
	} else {
		if restored {
			p.counters.Resets++
		}
		if n := len(p.freeConn); n > 0 && c.kept.some {
			c.usedAt = max(c.usedAt, p.freeConn[n-1].usedAt) // a connection dialled meanwhile must not take its turn
		}
		p.offerLocked(c, p.now())
	}
	p.mu.Unlock()
	close(job.done)
	// Last, because whoever waits for done may hold a lock of database/sql that the logger needs.
	if !expected {
		p.log.warn("closed a connection that could not be cleaned for its next borrower", errorAttr(err))
	}
}

func (p *Pool) clean(ctx context.Context, job resetJob) error {
	if job.endLease != nil {
		if err := job.endLease(ctx); err != nil {
			return err
		}
	}
	if err := job.conn.restoreSession(ctx); err != nil {
		return err
	}
	if job.survey || job.conn.wantsSurvey {
		if err := p.resurvey(ctx, job.conn); err != nil {
			return err
		}
	}
	p.dropUnwantedStatements(job.conn)
	return job.conn.closeDoomed()
}

// unfitError ends a reset for a reason that is no failure of the reset itself.
type unfitError closeReason

func (unfitError) Error() string { return "sqlpool: the connection is not fit for reuse" }
