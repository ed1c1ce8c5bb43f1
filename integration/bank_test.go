package integration

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func openPool(t *testing.T, db server.Database, cfg sqlpool.Config) *sqlpool.Pool {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	pool, err := sqlpool.Open(db.Driver, db.DSN(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

// placeholders rewrites each ? for a driver that numbers them.
func placeholders(db server.Database, query string) string {
	for n := 1; db.Driver != "mysql" && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", fmt.Sprintf("$%d", n), 1)
	}
	return query
}

func TestTransfersWithRandomDeadlinesKeepTheTotal(t *testing.T) {
	const accounts, opening, tellers, transfersEach = 20, 1000, 24, 40
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		pool := openPool(t, target, sqlpool.Config{MaxOpen: 6})
		db := pool.DB()
		_, err := db.Exec("CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)")
		require.NoError(t, err)
		for id := range accounts {
			_, err := db.Exec(placeholders(target, "INSERT INTO accounts VALUES (?, ?)"), id, opening)
			require.NoError(t, err)
		}
		update := placeholders(target, "UPDATE accounts SET balance = balance + ? WHERE id = ?")
		prepared, err := db.Prepare(update)
		require.NoError(t, err)
		defer prepared.Close()

		transfer := func(ctx context.Context, rng *rand.Rand) error {
			low := rng.IntN(accounts - 1)
			high, amount := low+1+rng.IntN(accounts-1-low), rng.IntN(101)-50
			begin, abandon := db.BeginTx, false
			if rng.IntN(2) == 0 {
				conn, err := pool.Acquire(ctx)
				if err != nil {
					return err
				}
				defer conn.Release()
				begin, abandon = conn.BeginTx, rng.IntN(4) == 0
			}
			tx, err := begin(ctx, nil)
			if err != nil {
				return err
			}
			if _, err = tx.ExecContext(ctx, update, amount, low); err == nil && abandon {
				return sql.ErrTxDone // half done, and left to Release
			}
			defer tx.Rollback()
			if err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, update, -amount, high); err != nil {
				return err
			}
			return tx.Commit()
		}

		var committed, failed atomic.Int64
		var wg sync.WaitGroup
		for teller := range uint64(tellers) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(1, teller))
				for range transfersEach {
					ctx, cancel := context.WithTimeout(t.Context(), 200*time.Microsecond<<rng.IntN(14))
					if transfer(ctx, rng) == nil {
						committed.Add(1)
					} else {
						failed.Add(1)
					}
					cancel()
					_, _ = prepared.Exec(0, rng.IntN(accounts)) // would commit or join a transaction left open
				}
			})
		}
		wg.Wait()

		require.NoError(t, pool.Shutdown(t.Context()))
		var total, changed int
		require.NoError(t, target.Open(t).QueryRow(fmt.Sprintf(
			"SELECT SUM(balance), COUNT(CASE WHEN balance <> %d THEN 1 END) FROM accounts", opening)).Scan(&total, &changed))
		require.Equal(t, accounts*opening, total)
		require.Positive(t, changed)
		require.Positive(t, committed.Load())
		require.Positive(t, failed.Load())
		t.Logf("%d committed, %d failed, closed %+v", committed.Load(), failed.Load(), pool.Stats().Closed)
	})
}

func TestWrongPasswordFailsWithTheDriversError(t *testing.T) {
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		target.Password = "not-the-password"
		want := target.Open(t).Ping()
		require.Error(t, want)

		got := openPool(t, target, sqlpool.Config{AcquireTimeout: -1}).DB().Ping()
		require.IsType(t, want, got)
		require.EqualError(t, got, want.Error())
	})
}
