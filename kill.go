package sqlpool

import (
	"context"
	"errors"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// killPatience is the longest that a slot stays unused while a killed session winds down.
const killPatience = 2 * time.Second

// mayStillRun reports whether the server may go on with a statement after its connection has closed for this reason.
// Unless that session is killed, MaxOpen no longer bounds the server's load, and an abandoned write commits later.
func (p *Pool) mayStillRun(c *poolConn, reason closeReason, overran bool) bool {
	return p.kills() && c.server.Known && (reason == closedCanceled || reason == closedQueryTimeout || reason == closedResetFailed && overran)
}

func (p *Pool) kills() bool { return p.dialect.Kill != nil && !p.cfg.DisableKill }

// killOutcome is what became of an abandoned session. The zero value means that it had ended by itself.
type killOutcome struct{ killed, skipped bool }

// killFrom ends the victim's session from its replacement, before that serves anyone.
func (p *Pool) killFrom(ctx context.Context, c *poolConn, victim *dialect.Server) (killOutcome, error) {
	killed, err := p.dialect.Kill(ctx, c.raw, &c.server, victim, min(killPatience, p.cfg.DialTimeout/2))
	outcome := killOutcome{killed: killed, skipped: !killed && err != nil}
	if outcome.skipped {
		p.warnNotKilled(err)
	}
	if err != nil && !errors.Is(err, dialect.ErrNoProof) && !c.valid() {
		return outcome, err
	}
	return outcome, nil
}

func (p *Pool) warnNotKilled(why error) {
	p.log.warn("an abandoned statement was not killed, and may still be running on the server", errorAttr(why))
}

// endKillLocked counts the kill of a dial that has ended, or passes it on if it can still be sent.
func (p *Pool) endKillLocked(d *dial, outcome killOutcome, dialErr error, now time.Duration) {
	unsent := dialErr != nil && outcome.skipped && p.killing.Err() == nil
	switch {
	case unsent && d.withdrawn:
		p.startDialLocked(p.dialValuesLocked(), d.victim, now).lentVictim = d.lentVictim
	case unsent && d.lentVictim != nil && d.lentVictim.state != stateDead:
		d.lentVictim.killBegun = false // its replacement tries again, with its slot
	case outcome.killed:
		p.counters.Kills++
	case outcome.skipped:
		p.counters.KillsSkipped++
	}
}

// keptAfterCancel is how long a lease gets to give back a connection that a cancel has cost it. Most do so at once.
const keptAfterCancel = 10 * time.Millisecond

// killIfKept follows a failed call. A lease can keep its dead connection for as long as it likes, and the kill must not
// wait for that. Its dial is then one above the limit, in place of a connection that the driver has closed already.
func (h *handle) killIfKept() {
	p, c := h.pool, h.conn
	if !c.interrupted || !p.mayStillRun(c, closedCanceled, false) || c.valid() || !h.isLeased(&call{}) {
		return
	}
	loan := c.loans
	time.AfterFunc(keptAfterCancel, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if c.state == stateBusy && c.loans == loan && !c.killBegun && p.killing.Err() == nil {
			c.killBegun = true
			p.startDialLocked(context.Background(), &c.server, p.now()).lentVictim = c
		}
	})
}
