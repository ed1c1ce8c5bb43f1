// Package bank is a workload that shows a lost, doubled or leaked write as a wrong total.
package bank

import (
	"context"
	"database/sql"
	"fmt"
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

const accounts, opening, tellers, transfersEach = 20, 1000, 24, 40

// Placeholders rewrites each ? for a driver that numbers them.
func Placeholders(db server.Database, query string) string {
	for n := 1; db.Driver != "mysql" && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", fmt.Sprintf("$%d", n), 1)
	}
	return query
}

// Transfer moves money through pool under random deadlines, abandoning some transactions, then shuts the pool down and
// checks the total in each of the databases that it leads to. A Stmt is used only if the way there allows it.
func Transfer(t *testing.T, pool *sqlpool.Pool, allowsStmts bool, databases ...server.Database) {
	t.Helper()
	for _, d := range databases {
		openAccounts(t, d.Open(t))
	}
	update := Placeholders(databases[0], "UPDATE accounts SET balance = balance + ? WHERE id = ?")
	exec := func(args ...any) (sql.Result, error) { return pool.DB().Exec(update, args...) }
	if allowsStmts {
		prepared, err := pool.DB().Prepare(update)
		require.NoError(t, err)
		defer func() { require.NoError(t, prepared.Close()) }()
		exec = prepared.Exec
	}

	var committed, failed atomic.Int64
	var wg sync.WaitGroup
	for teller := range uint64(tellers) {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(1, teller))
			for range transfersEach {
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Microsecond<<rng.IntN(14))
				if transfer(ctx, pool, update, rng) == nil {
					committed.Add(1)
				} else {
					failed.Add(1)
				}
				cancel()
				_, _ = exec(0, rng.IntN(accounts)) // would commit or join a transaction left open
			}
		})
	}
	wg.Wait()

	require.NoError(t, pool.Shutdown(t.Context()))
	for _, d := range databases {
		var total, changed int
		require.NoError(t, d.Open(t).QueryRow(fmt.Sprintf(
			"SELECT SUM(balance), COUNT(CASE WHEN balance <> %d THEN 1 END) FROM accounts", opening)).Scan(&total, &changed))
		require.Equal(t, accounts*opening, total)
		require.Positive(t, changed)
	}
	require.Positive(t, committed.Load())
	require.Positive(t, failed.Load())
	t.Logf("%d committed, %d failed, closed %+v", committed.Load(), failed.Load(), pool.Stats().Closed)
}

func openAccounts(t *testing.T, db *sql.DB) {
	t.Helper()
	_, err := db.Exec("CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)")
	require.NoError(t, err)
	for id := range accounts {
		_, err := db.Exec(fmt.Sprintf("INSERT INTO accounts VALUES (%d, %d)", id, opening))
		require.NoError(t, err)
	}
}

func transfer(ctx context.Context, pool *sqlpool.Pool, update string, rng *rand.Rand) error {
	low := rng.IntN(accounts - 1)
	high, amount := low+1+rng.IntN(accounts-1-low), rng.IntN(101)-50
	begin, abandon := pool.DB().BeginTx, false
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
	defer func() { _ = tx.Rollback() }() // too late after a Commit
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, update, -amount, high); err != nil {
		return err
	}
	return tx.Commit()
}
