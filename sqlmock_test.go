package sqlpool_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
)

// accounts is a repository written for database/sql.
type accounts struct{ db *sql.DB }

func (a accounts) balance(ctx context.Context, id int) (cents int, err error) {
	err = a.db.QueryRowContext(ctx, "SELECT cents FROM accounts WHERE id = ?", id).Scan(&cents)
	return cents, err
}

func (a accounts) create(ctx context.Context, names ...string) error {
	insert, err := a.db.PrepareContext(ctx, "INSERT INTO accounts (name) VALUES (?)")
	if err != nil {
		return err
	}
	defer insert.Close()
	for _, name := range names {
		if _, err := insert.ExecContext(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (a accounts) transfer(ctx context.Context, from, to, cents int) error {
	tx, err := a.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	add, err := tx.PrepareContext(ctx, "UPDATE accounts SET cents = cents + ? WHERE id = ?")
	if err != nil {
		return err
	}
	for _, args := range [][]any{{-cents, from}, {cents, to}} {
		if _, err := add.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// testAccounts is the repository's own test. It knows nothing of the pool.
func testAccounts(t *testing.T, repo accounts, mock sqlmock.Sqlmock) {
	ctx, oneRow := t.Context(), sqlmock.NewResult(0, 1)
	met := func() {
		t.Helper()
		require.NoError(t, mock.ExpectationsWereMet())
		time.Sleep(2 * time.Minute) // long enough for every check and timer of a pool's
	}

	mock.ExpectPing()
	mock.ExpectPing().WillReturnError(errServer)
	require.NoError(t, repo.db.PingContext(ctx))
	require.ErrorIs(t, repo.db.PingContext(ctx), errServer)
	met()

	mock.ExpectQuery("SELECT cents").WithArgs(1).WillReturnRows(sqlmock.NewRows([]string{"cents"}).AddRow(250)).RowsWillBeClosed()
	cents, err := repo.balance(ctx, 1)
	require.NoError(t, err)
	require.Equal(t, 250, cents)
	met()

	for range 2 {
		insert := mock.ExpectPrepare("INSERT INTO accounts").WillBeClosed()
		insert.ExpectExec().WithArgs("ada").WillReturnResult(oneRow)
		insert.ExpectExec().WithArgs("grace").WillReturnResult(oneRow)
		require.NoError(t, repo.create(ctx, "ada", "grace"))
		met()
	}

	for _, failure := range []error{nil, errServer} {
		mock.ExpectBegin()
		add := mock.ExpectPrepare("UPDATE accounts").WillBeClosed()
		add.ExpectExec().WithArgs(-50, 1).WillReturnResult(oneRow)
		add.ExpectExec().WithArgs(50, 2).WillReturnResult(oneRow).WillReturnError(failure)
		if failure == nil {
			mock.ExpectCommit()
		} else {
			mock.ExpectRollback().WillReturnError(errors.New("rollback failed too"))
		}
		require.ErrorIs(t, repo.transfer(ctx, 1, 2, 50), failure)
		met()
	}

	mock.ExpectQuery("SELECT cents").WillDelayFor(time.Second).WillReturnRows(sqlmock.NewRows([]string{"cents"}))
	short, cancel := context.WithTimeout(ctx, ms)
	defer cancel()
	require.ErrorIs(t, errOf(repo.balance(short, 1)), sqlmock.ErrCancelled)
	met()

	require.ErrorContains(t, errOf(repo.balance(ctx, 1)), "was not expected")
}

func TestARepositoryTestPassesUnchangedThroughWrap(t *testing.T) {
	through := func(cfg sqlpool.Config, dbLimit int) func(*testing.T, *sql.DB) *sql.DB {
		return func(t *testing.T, db *sql.DB) *sql.DB {
			pool, err := sqlpool.Wrap(db, (&rig{logs: &logBook{}}).logged(cfg))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, pool.Close()) })
			pool.DB().SetMaxOpenConns(dbLimit)
			return pool.DB()
		}
	}
	for name, wrap := range map[string]func(*testing.T, *sql.DB) *sql.DB{
		"without the pool":       func(_ *testing.T, db *sql.DB) *sql.DB { return db },
		"with the defaults":      through(sqlpool.Config{}, 0),
		"with a limit on the DB": through(sqlpool.Config{}, 5),
		"with production's Config": through(sqlpool.Config{
			Dialect: sqlpool.DialectMySQL, MinIdle: 3, IdleTimeout: time.Minute, MaxLifetime: time.Minute,
		}, 0),
		"with a lifetime": through(sqlpool.Config{MaxLifetime: time.Minute}, 0),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db, mock, err := sqlmock.New(sqlmock.MonitorPingsOption(true))
				require.NoError(t, err)
				t.Cleanup(func() { db.Close() })
				testAccounts(t, accounts{wrap(t, db)}, mock)
			})
		})
	}
}

func TestOpenReachesAMockByItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dsn := newDriverName()
		db, mock, err := sqlmock.NewWithDSN(dsn, sqlmock.MonitorPingsOption(true))
		require.NoError(t, err)
		defer db.Close()
		pool, err := sqlpool.Open("sqlmock", dsn, sqlpool.Config{})
		require.NoError(t, err)
		defer pool.Close()
		testAccounts(t, accounts{pool.DB()}, mock)
	})
}
