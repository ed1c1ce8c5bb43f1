package sqlpool

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// dial is one attempt to open a connection. It takes a slot from its start.
type dial struct {
	serial       int64
	startedAt    time.Duration
	holdsAtStart uint64
	victim       *dialect.Server // of an abandoned session that the new connection must end; may be nil
	lentVictim   *poolConn       // its connection, if a lease had not given that back; guarded by the pool's mutex
	cancel       context.CancelFunc
	killing      atomic.Bool // it has reached the server, and may be waiting for its victim to go
	withdrawn    bool        // cancelled by the opener, so its error is no failure; guarded by the pool's mutex
}

// dialResult is how a dial ended.
type dialResult struct {
	conn *poolConn     // nil if it failed
	took time.Duration // to open, without the kill
	kill killOutcome
}

// runDial opens one connection. It gives up at DialTimeout or when ctx ends, even if the driver does not.
func (p *Pool) runDial(ctx context.Context, d *dial) (dialResult, error) {
	ctx, cancel := withTimeout(ctx, p.cfg.DialTimeout)
	defer cancel()
	until := p.running
	if d.victim != nil {
		until = p.killing
	}
	defer context.AfterFunc(until, cancel)()

	result := dialResult{kill: killOutcome{skipped: d.victim != nil}}
	unfinished := result
	t := startTask(func() error { return p.open(ctx, d, &result) })
	ended := t.endsWith(ctx)
	// A dial that the opener has withdrawn keeps its slot until it does end, or the limit would not hold.
	if deadline, ok := ctx.Deadline(); !ended && ok {
		patient, cancel := context.WithDeadline(until, deadline)
		defer cancel()
		ended = patient.Err() == nil && t.endsWith(patient)
	}
	switch {
	case !ended:
		startTask(func() error {
			if <-t.done; result.conn == nil {
				return nil
			}
			return p.closePhysical(result.conn, closedWithPool)
		})
		return unfinished, dialTimeoutError(p.cfg.DialTimeout, context.DeadlineExceeded)
	case t.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return result, dialTimeoutError(p.cfg.DialTimeout, t.err)
	}
	return result, t.err
}

func dialTimeoutError(timeout time.Duration, cause error) error {
	return fmt.Errorf("sqlpool: no connection within DialTimeout (%v): %w", timeout, cause)
}

// open dials one connection and readies it for its first borrower.
func (p *Pool) open(ctx context.Context, d *dial, result *dialResult) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	c.serial = d.serial
	defer func() {
		if result.conn == nil { // also after a panic
			_ = p.closePhysical(c, closedDiscarded)
		}
	}()
	for _, step := range []func(context.Context, *poolConn) error{p.initialize, p.tryCheckQuery, p.greet} {
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	result.took = p.now() - d.startedAt
	if d.victim != nil {
		d.killing.Store(true)
		if result.kill, err = p.killFrom(ctx, c, d.victim); err != nil {
			return err
		}
	}
	if err := c.settleSession(ctx); err != nil {
		return err
	}
	result.conn = c
	return nil
}

func (p *Pool) connect(ctx context.Context) (*poolConn, error) {
	if p.wrapped != nil {
		raw, onLoan, err := p.wrapped.take(ctx)
		if err != nil {
			return nil, err
		}
		return p.newPoolConn(raw, onLoan), nil
	}
	raw, err := p.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		return nil, errors.New("sqlpool: the connector returned neither a connection nor an error")
	}
	return p.newPoolConn(raw, nil), nil
}

func (p *Pool) hasHooks() bool { return len(p.cfg.InitSQL) > 0 || p.cfg.OnConnect != nil }

// initialize runs InitSQL and OnConnect.
func (p *Pool) initialize(ctx context.Context, c *poolConn) (err error) {
	if !p.hasHooks() {
		return nil
	}
	conn := &Conn{conn: c, forSetup: true}
	defer func() {
		if unfit := conn.endSetup(ctx); unfit != nil && err == nil {
			err = hookError{"OnConnect", unfit}
		}
	}()
	for i, statement := range p.cfg.InitSQL {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return hookError{fmt.Sprintf("InitSQL[%d]", i), err}
		}
	}
	if p.cfg.OnConnect != nil {
		if err := p.cfg.OnConnect(ctx, conn); err != nil {
			return hookError{"OnConnect", err}
		}
	}
	return nil
}
