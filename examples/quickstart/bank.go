package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	accounts       = 50
	openingBalance = 1000
	tableTimeout   = 30 * time.Second
)

// bank is plain database/sql code: nothing in it knows about the pool.
type bank struct {
	db    *sql.DB
	table string
	moved [accounts]atomic.Int64 // into each account, by the transfers that committed
}

// runBank makes a table, runs the transfers on it, checks it, and drops it whatever happens.
func runBank(ctx context.Context, db *sql.DB, transfers int) (took time.Duration, err error) {
	if err := db.PingContext(ctx); err != nil {
		return 0, err
	}
	b := &bank{db: db, table: fmt.Sprintf("sqlpool_quickstart_%016x", rand.Uint64())}
	if err := b.alter("CREATE TABLE " + b.table + " (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL)"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, b.alter("DROP TABLE "+b.table)) }()

	if err := b.openAccounts(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := b.transferAll(ctx, transfers); err != nil {
		return 0, err
	}
	return time.Since(start), b.audit(ctx)
}

// alter ignores Ctrl-C, which would otherwise leave the table behind.
func (b *bank) alter(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), tableTimeout)
	defer cancel()
	if _, err := b.db.ExecContext(ctx, statement); err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}

func (b *bank) openAccounts(ctx context.Context) error {
	rows := make([]string, accounts)
	for id := range rows {
		rows[id] = fmt.Sprintf("(%d, %d)", id, openingBalance)
	}
	_, err := b.db.ExecContext(ctx, "INSERT INTO "+b.table+" (id, balance) VALUES "+strings.Join(rows, ", "))
	return err
}

// transferAll stops at the first error.
func (b *bank) transferAll(ctx context.Context, transfers int) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var started atomic.Int64
	var tellers sync.WaitGroup
	for range goroutines {
		tellers.Go(func() {
			for ctx.Err() == nil && started.Add(1) <= int64(transfers) {
				from := rand.N(accounts)
				to := (from + 1 + rand.N(accounts-1)) % accounts
				if err := b.transfer(ctx, from, to, 1+rand.Int64N(100)); err != nil {
					fail(err)
				}
			}
		})
	}
	tellers.Wait()
	return context.Cause(ctx)
}

func (b *bank) transfer(ctx context.Context, from, to int, amount int64) error {
	if from > to { // lock rows in one order, so that transfers cannot deadlock
		from, to, amount = to, from, -amount
	}
	tx, err := b.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit

	add := "UPDATE " + b.table + " SET balance = balance + ? WHERE id = ?"
	if _, err := tx.ExecContext(ctx, add, -amount, from); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, add, amount, to); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	b.moved[from].Add(-amount)
	b.moved[to].Add(amount)
	return nil
}

// audit compares each balance with what the committed transfers imply, which also finds one lost or run twice.
func (b *bank) audit(ctx context.Context) error {
	for id := range accounts {
		var balance int64
		if err := b.db.QueryRowContext(ctx, "SELECT balance FROM "+b.table+" WHERE id = ?", id).Scan(&balance); err != nil {
			return err
		}
		if want := openingBalance + b.moved[id].Load(); balance != want {
			return fmt.Errorf("account %d holds %d, and should hold %d", id, balance, want)
		}
	}
	return nil
}
