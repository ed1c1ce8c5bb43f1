package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

// openWithin opens one connection. It gives up at the timeout or when the pool closes, even if the driver does not.
func (p *Pool) openWithin(ctx context.Context, timeout time.Duration) (*poolConn, error) {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(p.running, cancel)()

	var c *poolConn
	t := startTask(func() (err error) {
		c, err = p.open(ctx)
		return err
	})
	select {
	case <-t.done:
	case <-ctx.Done():
		if !t.endsWithin(unwindGrace) {
			startTask(func() error {
				if <-t.done; c == nil {
					return nil
				}
				return p.closePhysical(c, closedWithPool)
			})
			return nil, dialTimeoutError(timeout, ctx.Err())
		}
	}
	if t.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, dialTimeoutError(timeout, t.err)
	}
	return c, t.err
}

func dialTimeoutError(timeout time.Duration, cause error) error {
	return fmt.Errorf("sqlpool: no connection within DialTimeout (%v): %w", timeout, cause)
}

// open dials and prepares one connection for its first borrower.
func (p *Pool) open(ctx context.Context) (*poolConn, error) {
	var (
		raw    driver.Conn
		onLoan *sql.Conn
		err    error
	)
	if p.wrapped != nil {
		raw, onLoan, err = p.wrapped.take(ctx)
	} else {
		raw, err = p.connector.Connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	if raw == nil {
		return nil, errors.New("sqlpool: the connector returned neither a connection nor an error")
	}

	c := p.newPoolConn(raw, onLoan)
	ready := false
	defer func() {
		if !ready { // also after a panic
			_ = p.closePhysical(c, closedDiscarded)
		}
	}()
	if err := p.initialize(ctx, c); err != nil {
		return nil, err
	}
	if err := c.settleSession(ctx); err != nil {
		return nil, err
	}
	ready = true
	return c, nil
}

func (p *Pool) hasHooks() bool { return len(p.cfg.InitSQL) > 0 || p.cfg.OnConnect != nil }

// initialize runs InitSQL and OnConnect.
func (p *Pool) initialize(ctx context.Context, c *poolConn) (err error) {
	if !p.hasHooks() {
		return nil
	}
	conn := &Conn{conn: c, forSetup: true}
	defer func() {
		if unfit := conn.endSetup(); unfit != nil && err == nil {
			err = fmt.Errorf("sqlpool: OnConnect: %w", unfit)
		}
	}()
	for i, statement := range p.cfg.InitSQL {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("sqlpool: InitSQL[%d]: %w", i, err)
		}
	}
	if p.cfg.OnConnect != nil {
		if err := p.cfg.OnConnect(ctx, conn); err != nil {
			return fmt.Errorf("sqlpool: OnConnect: %w", err)
		}
	}
	return nil
}
