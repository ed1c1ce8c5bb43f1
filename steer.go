package sqlpool

import (
	"context"
	"errors"
	"fmt"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// steering is what an operator has asked of the pool. The pool's mutex guards it.
type steering struct {
	recycleUpTo int64 // connections up to this dial are to be replaced
	suspended   bool
}

// Recycle closes the idle connections now and the others as they come free, so that all later work runs on new ones.
// No request fails for it. Use it after a change of address, credentials or server settings.
// A connection that holds a lock taken straight on the DB stays until that is released.
func (p *Pool) Recycle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recycleLocked()
}

func (p *Pool) recycleLocked() {
	p.steering.recycleUpTo = p.counters.Dials
	p.wrapped.purgeSoon()
	p.retireOutdatedLocked()
}

var errResumed = errors.New("sqlpool: the pool was resumed before it had drained")

// Suspend stops lending, waits for borrowers to finish, and closes every connection, as [Pool.Recycle] would.
// Callers wait, within their deadlines and [Config.AcquireTimeout], until [Pool.Resume]. Use it around a planned switchover.
//
// If ctx ends first, Suspend returns its error with what was still open. The pool stays suspended either way.
func (p *Pool) Suspend(ctx context.Context) error {
	p.mu.Lock()
	p.steering.suspended = true
	if !p.isEmbedded() {
		p.recycleLocked()
	}
	p.mu.Unlock()

	var result error
	err := p.waitUntil(ctx, func() bool {
		switch {
		case p.life.closing:
			result = ErrClosed
		case !p.steering.suspended:
			result = errResumed
		default:
			return p.numOpen+len(p.opener.dials) == len(p.freeConn)
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("sqlpool: the pool has not drained (%v): %w", p.situation(), err)
	}
	return result
}

// Resume ends a [Pool.Suspend], and does nothing otherwise.
func (p *Pool) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steering.suspended = false
	p.supplyLocked(p.now())
	p.announceLocked()
}

// isEmbedded reports whether there is no server to switch from, and closing a connection could only lose its data.
func (p *Pool) isEmbedded() bool { return p.driver.Blocks == dialect.BlocksNever }
