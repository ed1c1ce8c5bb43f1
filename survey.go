package sqlpool

import (
	"context"
	"fmt"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// greet asks a new connection's server about itself.
func (p *Pool) greet(ctx context.Context, c *poolConn) (err error) {
	if p.dialect.Survey == nil {
		return nil
	}
	if c.server, err = p.dialect.Survey(ctx, c.raw, p.kills()); err != nil {
		return fmt.Errorf("sqlpool: asking a new connection about its server, as %s (see Config.Dialect): %w", p.dialect.Name, err)
	}
	p.loginLimit.Store(int64(c.server.LoginLimit))
	p.followServerLimit(&c.server)
	if c.server.IdleLimit > 0 && p.cfg.CheckInterval < never {
		c.pingEvery = min(c.pingEvery, c.server.IdleLimit/2)
	}
	if p.cache != nil && c.server.Known && p.cache.budget.claimCount(p.now()) {
		return p.countStatements(ctx, c, &c.server)
	}
	return nil
}

// noteGreetingLocked applies what a new connection has learned.
func (p *Pool) noteGreetingLocked(c *poolConn) {
	if c.pingEvery < p.pingEvery {
		p.pingEvery = c.pingEvery
		wake(p.healthWake)
	}
	if c.server.Known && !c.server.ReadOnly {
		p.noteWritableLocked()
	}
}

// resurvey asks again, on a connection that is between statements.
func (p *Pool) resurvey(ctx context.Context, c *poolConn) error {
	c.wantsSurvey, c.refusedWrite = false, false
	if !c.server.Known || c.inKeptTransaction() {
		return nil
	}
	server, err := p.dialect.Survey(ctx, c.raw, false)
	if err != nil || !server.Known {
		return err
	}
	p.followServerLimit(&server)
	p.mu.Lock()
	failedOver := c.turnedReadOnly(&server) && p.writeRefusedLocked(c, p.now())
	p.mu.Unlock()
	if failedOver {
		p.warnOfFailover()
	}
	if p.cache != nil {
		return p.countStatements(ctx, c, &server)
	}
	return nil
}

// turnedReadOnly leaves out a session that carries settings, which may be what made it read-only.
func (c *poolConn) turnedReadOnly(now *dialect.Server) bool {
	return now.ReadOnly && !c.server.ReadOnly && !c.kept.lasting
}
