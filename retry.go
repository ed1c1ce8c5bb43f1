package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/sqlpool/sqlpool/internal/callsite"
)

// database/sql gives a call on the DB three tries at a sound connection. A kept handle that finds none ready uses up
// a try without reaching the driver, so the handle that Connect makes next gives those tries back.

// maxSpentTries is how many tries database/sql can spend on kept handles before it calls Connect.
const maxSpentTries = 2

// claimSpentTries cannot tell whose they were. Between callers that overlap, one may get the other's.
func (p *Pool) claimSpentTries() int32 {
	for {
		spent := p.spentTries.Load()
		if claimed := min(spent, maxSpentTries); claimed == 0 || p.spentTries.CompareAndSwap(spent, spent-claimed) {
			return claimed
		}
	}
}

// forgetSpentTries is for a caller that needed no Connect, so that its tries do not go to a later one.
func (p *Pool) forgetSpentTries() {
	if p.spentTries.Load() != 0 {
		p.spentTries.Store(0)
	}
}

// retried repeats a call on another connection after driver.ErrBadConn, while the handle has tries to give back.
// It may wait for that connection, because a handle that is new has no earlier user who needs its lock.
func retried[T any](
	ctx context.Context, h *handle, origin callsite.Origin, args []driver.NamedValue, try func([]driver.NamedValue) (T, error),
) (T, error) {
	if l := h.lease; l != nil {
		l.callBegins()
		result, err := try(args)
		l.callReturned()
		return result, err
	}
	for skipped := h.skipped; h.spareTries > 0; h.skipped = skipped {
		result, err := try(slices.Clone(args)) // they are converted in place
		if !errors.Is(err, driver.ErrBadConn) || h.isLeased(&call{origin: origin}) {
			return result, err
		}
		left := h.spareTries - 1
		h.giveBack(true)
		if err := h.bind(ctx); err != nil {
			return result, err
		}
		h.spareTries = left
	}
	return try(args)
}
