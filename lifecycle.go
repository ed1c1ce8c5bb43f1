package sqlpool

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// lifecycle is how far the pool is from running to closed. The pool's mutex guards it.
type lifecycle struct {
	closing       bool // no more loans
	closed        bool // someone has taken on the closing of the DB and the connector
	leaseDBClosed bool
	closeErrs     []error       // from connections closed with the pool, not yet reported
	changed       chan struct{} // closed at the next change of state; nil while nobody watches
}

// announceLocked follows every change of state. It wakes the callers of waitUntil.
func (p *Pool) announceLocked() {
	if p.life.changed != nil {
		close(p.life.changed)
		p.life.changed = nil
	}
	// A Conn makes its sql.Conn at first use, which may be after Close.
	if p.life.closed && !p.life.leaseDBClosed && p.busy.Len()+len(p.opener.dials) == 0 && p.killing.Err() != nil {
		p.life.leaseDBClosed = true
		go p.leaseDB.Close() //nolint:errcheck // it has no idle connections and its connector is no Closer
	}
}

// waitUntil blocks until reachedLocked, which runs under the mutex, returns true, or until ctx ends.
func (p *Pool) waitUntil(ctx context.Context, reachedLocked func() bool) error {
	for {
		p.mu.Lock()
		if reachedLocked() {
			p.mu.Unlock()
			return nil
		}
		if p.life.changed == nil {
			p.life.changed = make(chan struct{})
		}
		changed := p.life.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close closes the pool, its DB and its idle connections, and a connector that is an [io.Closer].
// Waiters get [ErrClosed]. Borrowed connections keep working, and close when they are released.
// A MySQL statement that was cancelled before Close is killed; one that is cancelled later is not, with a warning.
// A driver that hangs delays Close by [Config.CheckTimeout] at most. Later calls do nothing.
func (p *Pool) Close() error {
	p.refuseLoans()
	if !p.claimClose() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.closeTimeout())
	defer cancel()
	if p.kills() { // a call that was cancelled just now is still on its way back
		grace, cancel := context.WithTimeout(ctx, unwindGrace)
		defer cancel()
		_ = p.waitUntil(grace, func() bool { return p.busy.Len() == 0 })
	}
	_ = p.waitUntil(ctx, func() bool { return p.numOpen+len(p.opener.dials) == p.busy.Len() })
	return p.finishClose()
}

// Shutdown refuses new work with [ErrClosed], waits for borrowers to finish, and closes the pool.
// A bare BEGIN sent straight to the DB has no borrower, so it is rolled back, with a warning.
// If ctx ends first, it closes the pool as [Pool.Close] does, and returns ctx's error with what was still open.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.refuseLoans()
	err := p.waitUntil(ctx, func() bool { return p.numOpen+len(p.opener.dials) == 0 })
	if err != nil {
		err = fmt.Errorf("sqlpool: shutdown ended before every connection had closed (%v): %w", p.situation(), err)
	}
	if !p.claimClose() {
		return err
	}
	return errors.Join(err, p.finishClose())
}

// refuseLoans ends all that would lead to a new loan: waits, dials and idle connections.
func (p *Pool) refuseLoans() {
	p.mu.Lock()
	p.life.closing = true
	p.failWaitersLocked(ErrClosed, p.now())
	if p.waiters.timer != nil {
		p.waiters.timer.Stop()
	}
	for len(p.freeConn) > 0 {
		p.retireLocked(p.freeConn[len(p.freeConn)-1], closedWithPool)
	}
	p.announceLocked()
	p.mu.Unlock()
	p.stop()
}

// claimClose returns true once. Closing the DB closes the pool and the other way round, so the second call must pass.
func (p *Pool) claimClose() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.life.closed
	p.life.closed = true
	return first
}

func (p *Pool) finishClose() error {
	p.stopKilling()
	p.mu.Lock()
	errs := p.life.closeErrs
	p.life.closeErrs = nil
	p.announceLocked()
	p.mu.Unlock()

	if p.db != nil {
		errs = append(errs, p.db.Close())
	}
	if closer, ok := p.connector.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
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
