package sqlpool

import (
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// While writes meet a server that was read-only from the start, one connection at a time is replaced to see whether
// the address has moved. A pool that has never seen a writable server is probably meant for a replica.
const (
	minPrimaryProbePause = 100 * time.Millisecond
	maxPrimaryProbePause = time.Second
	minReplicaProbePause = 5 * time.Second
	maxReplicaProbePause = time.Minute
)

// failover follows the pool's address from one primary to the next. The pool's mutex guards it.
type failover struct {
	retireUpTo         int64 // connections up to this dial lead to a server that has turned read-only
	retireReadOnlyUpTo int64 // those that were read-only from the start have a writable successor

	sawWritable bool // on any connection, ever
	writeWanted bool // a write has been refused since the last writable connection
	pause       time.Duration
	probeAt     time.Duration
}

func (f *failover) retires(c *poolConn) bool {
	return c.serial <= f.retireUpTo || c.server.ReadOnly && c.serial <= f.retireReadOnlyUpTo
}

// noteFault acts on what a statement's error says about the server. The statement itself is never sent again.
func (h *handle) noteFault(err error) {
	c := h.conn
	switch fault := h.pool.dialect.Classify(err); {
	case fault == dialect.ServerReadOnly:
	case fault != dialect.TransactionReadOnly || h.readOnlyTx:
		return
	case (h.transactions > 0 || c.session.Dirty() || c.kept.some) && c.server.Known && !c.server.ReadOnly:
		c.wantsSurvey, c.refusedWrite = true, true // the caller may have asked for it in SQL; the server will say
		return
	}
	h.pool.mu.Lock()
	news := h.pool.writeRefusedLocked(c, h.pool.now())
	h.pool.mu.Unlock()
	if news {
		h.pool.warnOfFailover()
	}
}

func (p *Pool) warnOfFailover() {
	p.log.warn("the server has turned read-only; replacing every connection, in case the address leads to a new primary")
}

// writeRefusedLocked takes a refusal that the caller did not ask for, and reports whether it begins a failover.
func (p *Pool) writeRefusedLocked(c *poolConn, now time.Duration) bool {
	f := &p.failover
	if f.retires(c) {
		return false
	}
	if c.server.Known && !c.server.ReadOnly {
		f.pause, f.probeAt = 0, 0
		p.retireOpenLocked()
		return true
	}
	f.writeWanted = true
	if now < f.probeAt {
		return false
	}
	if f.sawWritable {
		f.pause = min(max(2*f.pause, minPrimaryProbePause), maxPrimaryProbePause)
	} else {
		f.pause = min(max(2*f.pause, minReplicaProbePause), maxReplicaProbePause)
	}
	f.probeAt = now + f.pause
	if !c.server.Known { // so a new connection will not tell whether it is any better
		p.retireOpenLocked()
	} else if !c.guardsState() {
		c.isProbe = true
	}
	return false
}

// retireOpenLocked retires every connection that is open or opening: the idle ones now, the others as they come free.
func (p *Pool) retireOpenLocked() {
	p.failover.retireUpTo = p.counters.Dials
	p.wrapped.purgeSoon()
	p.retireOutdatedLocked()
}

func (p *Pool) retireOutdatedLocked() {
	for _, c := range slices.Clone(p.freeConn) {
		if reason := p.outdatedLocked(c); reason != stillWanted {
			p.retireLocked(c, reason)
		}
	}
}

// outdatedLocked returns the reason, if any, why c has been superseded.
func (p *Pool) outdatedLocked(c *poolConn) closeReason {
	if c.isProbe || p.failover.retires(c) {
		return closedFailover
	}
	if (c.serial <= p.steering.recycleUpTo || p.steering.suspended && !p.isEmbedded()) && !c.guardsState() {
		return closedRecycled
	}
	return stillWanted
}

// noteWritableLocked takes a new connection to a server that accepts writes.
func (p *Pool) noteWritableLocked() {
	f := &p.failover
	f.sawWritable = true
	if f.writeWanted {
		f.writeWanted, f.retireReadOnlyUpTo = false, p.counters.Dials
		p.wrapped.purgeSoon()
		p.retireOutdatedLocked()
	}
}
