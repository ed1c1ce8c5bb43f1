//go:build !linux

package relay

import (
	"context"
	"time"
)

type alarm struct{}

func (alarm) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (alarm) close() {}
