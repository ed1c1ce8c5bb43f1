package experiments

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
)

const (
	depositUpdate = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
	depositInsert = "INSERT INTO deposits (account, amount) VALUES (?, ?)"
)

func init() {
	lab.Register(lab.Experiment{
		Name: "transactions", Title: "Transactions", Servers: onMySQL, Rounds: 3, Length: 700 * time.Millisecond,
		Run: func(run *lab.Run) error {
			const table = "CREATE TABLE deposits (id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT NOT NULL, amount INT NOT NULL)"
			if err := createAccounts(run.Database, table); err != nil {
				return err
			}
			var committed atomic.Int64
			return run.Compare(trials("", func(who lab.Contender, r *lab.Round) error {
				return withFullPool(who, run.Database, r, func(p pool) error {
					return (&teller{pool: p, committed: &committed}).measure(who, r)
				})
			}, ours, tuned, interpolated, handPrepared)...)
		},
		Columns: throughputColumns,
		Goals:   reportedLeads(tuned, interpolated, handPrepared),
		Charts:  throughputCharts("transactions", "Transactions", "1,000 callers on 50 connections; two reads, an update and an insert each"),
	})
}

// teller makes deposits.
type teller struct {
	pool
	prepared  map[string]*sql.Stmt // nil unless the contender prepares by hand; closed with the pool
	committed *atomic.Int64        // the sum of the deposits, over all rounds
}

func (t *teller) measure(who lab.Contender, r *lab.Round) (err error) {
	if who == handPrepared {
		t.prepared = map[string]*sql.Stmt{}
		for _, query := range []string{lookupQuery, depositUpdate, depositInsert} {
			if t.prepared[query], err = t.Prepare(query); err != nil {
				return err
			}
		}
	}
	if err := steady(who, r, t.deposit); err != nil {
		return err
	}
	var balances, deposits int64
	const sums = "SELECT (SELECT SUM(balance) FROM accounts), (SELECT SUM(amount) FROM deposits)"
	if err := t.QueryRow(sums).Scan(&balances, &deposits); err != nil {
		return err
	}
	return errors.Join(load.Check(balances, t.committed.Load()), load.Check(deposits, t.committed.Load()))
}

func (t *teller) deposit(c *load.Caller) error {
	ctx := context.Background()
	payer, payee, amount := c.Rand.IntN(accounts), c.Rand.IntN(accounts), 1+c.Rand.IntN(100)
	tx, err := t.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	err = errors.Join(
		t.read(ctx, tx, payer),
		t.read(ctx, tx, payee),
		t.write(ctx, tx, depositUpdate, amount, payee),
		t.write(ctx, tx, depositInsert, payee, amount),
	)
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	if err = tx.Commit(); err == nil {
		t.committed.Add(int64(amount))
	}
	return err
}

func (t *teller) read(ctx context.Context, tx *sql.Tx, id int) error {
	if stmt := t.prepared[lookupQuery]; stmt != nil {
		return checkAccount(tx.StmtContext(ctx, stmt).QueryRowContext(ctx, id), id)
	}
	return checkAccount(tx.QueryRowContext(ctx, lookupQuery, id), id)
}

func (t *teller) write(ctx context.Context, tx *sql.Tx, query string, args ...any) error {
	if stmt := t.prepared[query]; stmt != nil {
		return load.CheckOneRow(tx.StmtContext(ctx, stmt).ExecContext(ctx, args...))
	}
	return load.CheckOneRow(tx.ExecContext(ctx, query, args...))
}
