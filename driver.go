package sqlpool

import (
	"context"
	"database/sql/driver"
	"runtime"

	"github.com/sqlpool/sqlpool/internal/callsite"
)

// handleConnector is the pool as database/sql sees it.
type handleConnector struct {
	pool    *Pool
	driver  driver.Driver
	cleanup runtime.Cleanup // set by a registered driver
}

// Connect borrows. Of the calls that database/sql makes, it is the one that may wait, because no lock is held.
func (c *handleConnector) Connect(ctx context.Context) (driver.Conn, error) {
	mayQueue := c.pool.followDB()
	h := &handle{pool: c.pool}
	h.startProbation()
	// A DB that has a limit also connects on a goroutine of its own, for a caller that may have left.
	// A connection borrowed for that could sit in the DB's idle list while others wait.
	if mayQueue && callsite.Find(0) != callsite.Checkout {
		h.bindsLate = true
		return h, nil
	}
	h.spareTries = c.pool.claimSpentTries()
	if err := h.bind(ctx); err != nil {
		return nil, err
	}
	return h, nil
}

func (c *handleConnector) Driver() driver.Driver { return c.driver }

func (c *handleConnector) Close() error {
	c.cleanup.Stop()
	return c.pool.Close()
}
