package sqlpool

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/callsite"
)

// Someone else's wrapper may stand between database/sql and a registered driver. If it does not pass IsValid on,
// no connection ever comes back to the pool. The pool cannot see the wrapper, so it goes by what fails to happen.

var errHiddenValidator = errors.New("sqlpool: connections are not coming back, because a wrapper around the " +
	"registered driver hides driver.Validator; put that wrapper under the pool instead, and set Config.Dialect")

// IsValid follows a call straight on the DB at once. These leave room for a wrapper that is slow, or makes calls of its own.
const (
	probationPause = 3 * time.Second
	probationCalls = 100
)

// returnEvidence is what a pool knows about IsValid. One that is heard outweighs any that seemed to be missed.
type returnEvidence struct{ heard, missed atomic.Bool }

func (e *returnEvidence) hidden() bool { return e.missed.Load() && !e.heard.Load() }

// probation follows a handle of a registered driver whose pool has yet to hear IsValid. A nil one does nothing.
type probation struct {
	handle *handle
	calls  int // straight on the DB
	timer  *time.Timer
}

func (h *handle) startProbation() {
	if p := h.pool; p.db == nil && !p.returns.heard.Load() {
		h.probation = &probation{handle: h}
	}
}

func (pr *probation) callBegins() {
	if pr == nil {
		return
	}
	pr.stop()
	if callsite.Find(0) == callsite.DB {
		pr.calls++
	}
	if pr.calls > probationCalls {
		pr.handle.pool.missReturn()
	}
}

func (pr *probation) callEnded() {
	if pr == nil || pr.calls == 0 {
		return
	}
	pr.stop()
	pr.timer = time.AfterFunc(probationPause, func() {
		if pr.handle.open.Load() == 0 {
			pr.handle.pool.missReturn()
		}
	})
}

func (pr *probation) stop() {
	if pr != nil && pr.timer != nil {
		pr.timer.Stop()
	}
}

func (pr *probation) pass() {
	if pr != nil {
		pr.stop()
		pr.handle.pool.returns.heard.Store(true)
	}
}

// failed reports whether the handle should be given up, which loses nothing that its user has open.
func (pr *probation) failed() bool {
	return pr != nil && pr.calls > 0 && pr.handle.pool.returns.hidden() && pr.handle.open.Load() == 0
}

// missReturn turns away the pool's waiters, and all callers from now on.
func (p *Pool) missReturn() {
	if p.returns.missed.Store(true); !p.returns.hidden() {
		return
	}
	p.log.warnOnce("refusing all calls", errorAttr(errHiddenValidator))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failWaitersLocked(errHiddenValidator, p.now())
}
