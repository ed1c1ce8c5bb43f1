package sqlpool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// queryTimeoutError is the cause of a context that QueryTimeout has ended.
type queryTimeoutError time.Duration

func (e queryTimeoutError) Error() string {
	return fmt.Sprintf("%v (%v); it may or may not have taken effect", ErrQueryTimeout, time.Duration(e))
}
func (queryTimeoutError) Timeout() bool   { return true }
func (queryTimeoutError) Unwrap() []error { return []error{ErrQueryTimeout, context.DeadlineExceeded} }

func (p *Pool) timesQueries() bool { return p.cfg.QueryTimeout < never }

// withQueryTimeout must be used only if the pool times queries.
func (p *Pool) withQueryTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.cfg.QueryTimeout, queryTimeoutError(p.cfg.QueryTimeout))
}

// blameTimeout returns the error of QueryTimeout in place of err, if that is what ended ctx.
func (h *handle) blameTimeout(ctx context.Context, err error) error {
	if !h.pool.timesQueries() || ctx.Err() == nil {
		return err
	}
	timeout, ok := errors.AsType[queryTimeoutError](context.Cause(ctx))
	if !ok {
		return err
	}
	h.timedOut = true
	return timeout
}

// timed makes a call into the driver under QueryTimeout, if that is on. blocks is the least kind of
// blocking with which a driver would ignore the context in this call.
func timed[T any](ctx context.Context, h *handle, blocks dialect.Blocking, call func(context.Context) (T, error)) (T, error) {
	if h.pool.timesQueries() {
		var cancel context.CancelFunc
		ctx, cancel = h.pool.withQueryTimeout(ctx)
		defer cancel()
	}
	h.enter()
	result, err := orAbandon(ctx, h, blocks, func() (T, error) { return call(ctx) })
	return result, h.leave(ctx, err)
}

// timedErr is timed for a call with no result.
func timedErr(ctx context.Context, h *handle, blocks dialect.Blocking, call func(context.Context) error) error {
	_, err := timed(ctx, h, blocks, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// mayAbandon reports whether such a call must run where its caller can leave it behind.
func (p *Pool) mayAbandon(blocks dialect.Blocking) bool {
	return p.timesQueries() && p.driver.Blocks <= blocks
}

// orAbandon makes a call, and leaves it behind if it outlasts ctx. No driver may be closed during a call, so that is
// the only way to end one that waits on a silent network. The connection closes when the call returns at last.
func orAbandon[T any](ctx context.Context, h *handle, blocks dialect.Blocking, call func() (T, error)) (T, error) {
	if !h.pool.mayAbandon(blocks) {
		return call()
	}
	var result, none T
	t := startTask(func() (err error) {
		result, err = call()
		return err
	})
	if !t.endsWith(ctx) {
		h.conn.stuck = t
		return none, ctx.Err()
	}
	if !t.returned {
		h.conn.stuck = t // it panicked, and left the driver in no known state
	}
	return result, t.err
}
