package libraries_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"testing"

	"github.com/sqlpool/sqlpool"
	mysqldb "github.com/sqlpool/sqlpool/integration/libraries/sqlc/mysql"
	postgresdb "github.com/sqlpool/sqlpool/integration/libraries/sqlc/postgres"
	sqlitedb "github.com/sqlpool/sqlpool/integration/libraries/sqlc/sqlite"
)

// authorQueries is what sqlc generates for each engine, as the type Q with the row type A.
type authorQueries[Q, A any] interface {
	CreateAuthor(ctx context.Context, name string, bio sql.NullString) (int64, error)
	GetAuthor(ctx context.Context, id int64) (A, error)
	ListAuthors(ctx context.Context) ([]A, error)
	NamesOf(ctx context.Context, ids []int64) ([]string, error)
	AddBooks(ctx context.Context, books, id int64) (int64, error)
	DeleteAuthor(ctx context.Context, id int64) error
	WithTx(tx *sql.Tx) Q
	Close() error
}

func TestSqlc(t *testing.T) {
	for name, prepared := range map[string]bool{"New": false, "Prepare": true} {
		t.Run(name, func(t *testing.T) {
			compare(t, allBackends, func(r *run) {
				db := r.open()
				r.exec(db, string(must(os.ReadFile("sqlc/"+r.choose("mysql", "postgres", "sqlite")+"/schema.sql"))(r)))
				switch {
				case r.dialect == sqlpool.DialectMySQL && prepared:
					useAuthors(r, db, must(mysqldb.Prepare(r.ctx, db))(r))
				case r.dialect == sqlpool.DialectMySQL:
					useAuthors(r, db, mysqldb.New(db))
				case r.dialect == sqlpool.DialectPostgres && prepared:
					useAuthors(r, db, must(postgresdb.Prepare(r.ctx, db))(r))
				case r.dialect == sqlpool.DialectPostgres:
					useAuthors(r, db, postgresdb.New(db))
				case prepared:
					useAuthors(r, db, must(sqlitedb.Prepare(r.ctx, db))(r))
				default:
					useAuthors(r, db, sqlitedb.New(db))
				}
			})
		})
	}
}

func useAuthors[Q authorQueries[Q, A], A any](r *run, db *sql.DB, q Q) {
	r.expect(int64(1), must(q.CreateAuthor(r.ctx, "Undset", sql.NullString{String: "novelist", Valid: true}))(r))
	r.expect(int64(2), must(q.CreateAuthor(r.ctx, "Basho", sql.NullString{}))(r))
	r.expectError(errOf(q.CreateAuthor(r.ctx, "Basho", sql.NullString{})))
	r.expect([]string{"Basho", "Undset"}, must(q.NamesOf(r.ctx, []int64{1, 2, 9}))(r))
	r.ErrorIs(errOf(q.GetAuthor(r.ctx, 9)), sql.ErrNoRows)

	r.together(8, func(i int) error {
		tx, err := db.BeginTx(r.ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := q.WithTx(tx).AddBooks(r.ctx, int64(i), 1); err != nil || i%2 == 1 {
			return err
		}
		return tx.Commit()
	})
	r.expect("[{2 Basho { false} 0} {1 Undset {novelist true} 12}]", fmt.Sprint(must(q.ListAuthors(r.ctx))(r)))

	r.NoError(q.DeleteAuthor(r.ctx, 2))
	r.expect(int64(0), must(q.AddBooks(r.ctx, 1, 2))(r))
	r.NoError(q.Close())
	r.note(errOf(q.GetAuthor(r.ctx, 1)))
}
