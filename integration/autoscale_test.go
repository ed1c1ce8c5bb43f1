package integration

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// The holder of the row's lock waits for a second connection while all the others wait for the row.
func TestAutoscaleLosesNoWriteWhenALockHolderNeedsASecondConnection(t *testing.T) {
	const callers = 20
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		pool := openPool(t, target, sqlpool.Config{MaxOpen: 200, Autoscale: true, MaxWaiters: -1})
		db := pool.DB()
		for _, statement := range []string{"CREATE TABLE hot (id INT PRIMARY KEY, n BIGINT)", "INSERT INTO hot VALUES (1, 0)"} {
			_, err := db.Exec(statement)
			require.NoError(t, err)
		}
		require.Less(t, pool.Stats().MaxOpenConnections, callers)

		add := func() error {
			tx, err := db.Begin()
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if _, err := tx.Exec("UPDATE hot SET n = n + 1 WHERE id = 1"); err != nil {
				return err
			}
			if err := db.Ping(); err != nil {
				return err
			}
			return tx.Commit()
		}
		var committed atomic.Int64
		var wg sync.WaitGroup
		end := time.Now().Add(3 * time.Second)
		for range callers {
			wg.Go(func() {
				for time.Now().Before(end) && assert.NoError(t, add()) {
					committed.Add(1)
				}
			})
		}
		wg.Wait()

		var total int64
		require.NoError(t, db.QueryRow("SELECT n FROM hot").Scan(&total))
		require.Equal(t, committed.Load(), total)
		require.GreaterOrEqual(t, total, int64(callers))
		stats := pool.Stats()
		require.Less(t, stats.MaxOpenConnections, 200)
		t.Logf("%d committed, limit %d, %d dials", total, stats.MaxOpenConnections, stats.Dials)
	})
}

func TestAutoscaleStaysWithinServerShare(t *testing.T) {
	const share, allowed = 0.02, 10 // of the 500 that the server allows
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		pool := openPool(t, target, sqlpool.Config{MaxOpen: -1, ServerShare: share, Autoscale: true})
		var wg sync.WaitGroup
		finish := make(chan struct{})
		defer wg.Wait()
		defer close(finish)
		for range 3 * allowed {
			wg.Go(func() {
				assert.NoError(t, pool.Do(t.Context(), func(*sqlpool.Conn) error { <-finish; return nil }))
			})
		}
		require.Eventually(t, func() bool { return pool.Stats().InUse >= allowed-1 }, 20*time.Second, 10*time.Millisecond)
		require.Never(t, func() bool { return pool.Stats().MaxOpenConnections > allowed }, time.Second, 10*time.Millisecond)
	})
}
