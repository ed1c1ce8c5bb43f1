package sqlpool

import (
	"context"
	"errors"
	"fmt"
	"time"
)

var errGoexit = errors.New("sqlpool: a driver or hook ended its goroutine")

// task is a call into a driver or a hook, on a goroutine of its own so that the pool can stop waiting for it.
type task struct {
	done     chan struct{}
	err      error // set before done is closed
	returned bool  // as opposed to panicked; set before done is closed
}

// startTask starts work. A panic becomes its error: on this goroutine the user could not recover it.
func startTask(work func() error) *task {
	t := &task{done: make(chan struct{}), err: errGoexit}
	go func() {
		defer close(t.done)
		defer func() {
			if value := recover(); value != nil {
				t.err = fmt.Errorf("sqlpool: a driver or hook panicked: %v", value)
			}
		}()
		t.err = work()
		t.returned = true
	}()
	return t
}

// unwindGrace is how long a driver call gets to return after its context has ended.
const unwindGrace = 100 * time.Millisecond

// endsWith waits for the task, and reports false if it outlasts ctx.
func (t *task) endsWith(ctx context.Context) bool {
	select {
	case <-t.done:
		return true
	case <-ctx.Done():
		return t.endsWithin(unwindGrace)
	}
}

func (t *task) endsWithin(limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-t.done:
		return true
	case <-timer.C:
		return false
	}
}

func (t *task) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}
