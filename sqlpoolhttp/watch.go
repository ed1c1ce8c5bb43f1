package sqlpoolhttp

import (
	"context"
	"database/sql"
	"time"

	"github.com/sqlpool/sqlpool"
)

// window is long enough to span the pool's longest pause between failing dials.
const window = time.Second

// observation is a pool at the two ends of a window. Counters alone cannot tell today's trouble from last week's.
type observation struct {
	before, now sqlpool.Stats
	handles     sql.DBStats // database/sql's own view
	holders     []sqlpool.Holder
	config      sqlpool.Config
}

func watch(ctx context.Context, pool *sqlpool.Pool) (*observation, error) {
	before := pool.Stats()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(window):
	}
	return &observation{
		before: before, now: pool.Stats(), handles: pool.DB().Stats(), holders: pool.Holders(), config: pool.Config(),
	}, nil
}

// meanSince returns the mean of the samples that came between two snapshots, or 0 if none did.
func meanSince(before, now sqlpool.Histogram) time.Duration {
	return (now.Sum - before.Sum) / time.Duration(max(now.Count-before.Count, 1))
}
