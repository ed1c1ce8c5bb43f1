package libraries_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/sqlpool/sqlpool"
)

func TestPgxArguments(t *testing.T) {
	compare(t, []backend{pgxStd}, func(r *run) {
		db := r.open()
		stmt := must(db.Prepare("SELECT $1::int[] || 4"))(r)
		defer stmt.Close()
		var numbers []int32
		r.NoError(stmt.QueryRow([]int32{1, 2, 3}).Scan(pgtype.NewMap().SQLScanner(&numbers)))
		r.expect([]int32{1, 2, 3, 4}, numbers)

		r.expect([]string{"a", "b,c"}, r.column(db, "SELECT unnest($1::text[])", []string{"a", "b,c"}))
		r.expect("1", r.value(db, "SELECT $1::jsonb ->> 'k'", map[string]int{"k": 1}))
		r.expect("5", r.value(db, "SELECT @a::int + @b::int", pgx.NamedArgs{"a": 2, "b": 3}))
		r.expect("7", r.value(db, "SELECT $1::int", pgx.QueryExecModeSimpleProtocol, 7))
		failure, _ := errors.AsType[*pgconn.PgError](errOf(db.Exec("SELECT 1 / $1::int", 0)))
		r.expect("22012", failure.Code)
	})
}

func (r *run) copyFrom(driverConn any) error {
	rows := pgx.CopyFromRows([][]any{{1}, {2}, {3}})
	return errOf(driverConn.(*stdlib.Conn).Conn().CopyFrom(r.ctx, pgx.Identifier{"t"}, []string{"n"}, rows))
}

func TestPgxCopyFromThroughDriverConn(t *testing.T) {
	compare(t, []backend{pgxStd}, func(r *run) {
		db := r.open()
		r.exec(db, "CREATE TABLE t (n INT)")
		conn := must(db.Conn(r.ctx))(r)
		defer conn.Close()
		copyIn := func(raw any) error { return r.copyFrom(sqlpool.DriverConn(raw)) }
		r.NoError(conn.Raw(copyIn))
		tx := must(conn.BeginTx(r.ctx, nil))(r)
		r.NoError(conn.Raw(copyIn))
		r.expect("12", r.value(tx, "SELECT SUM(n) FROM t"))
		r.NoError(tx.Rollback())
		r.expect("6", r.value(db, "SELECT SUM(n) FROM t"))
	})
}

func TestPgxCopyFromThroughAcquire(t *testing.T) {
	onPool(t, []backend{pgxStd}, func(r *run) {
		pool := r.watch(must(sqlpool.Open(r.driver, r.dsn(), r.cfg))(r))
		r.exec(pool.DB(), "CREATE TABLE t (n INT)")
		r.NoError(pool.Do(r.ctx, func(conn *sqlpool.Conn) error { return conn.Raw(r.copyFrom) }))
		r.Equal("6", r.value(pool.DB(), "SELECT SUM(n) FROM t"))
	})
}

func TestLibpqCopy(t *testing.T) {
	compare(t, []backend{libpq}, func(r *run) {
		db := r.open()
		r.exec(db, "CREATE TABLE t (n INT PRIMARY KEY, tags TEXT[])")
		const copyIn = "COPY t (n, tags) FROM STDIN"
		load := func(finish bool, numbers ...int) error {
			tx := must(db.BeginTx(r.ctx, nil))(r)
			defer tx.Rollback()
			stmt := must(tx.Prepare(copyIn))(r)
			for _, n := range numbers {
				r.NoError(errOf(stmt.Exec(n, pq.Array([]string{"a", "b\tc"}))))
			}
			if !finish {
				return stmt.Close()
			}
			if _, err := stmt.Exec(); err != nil {
				return err
			}
			return errors.Join(stmt.Close(), tx.Commit())
		}
		r.NoError(load(true, 1, 2))
		r.expectError(load(true, 3, 1))
		r.NoError(load(false, 4))
		r.NoError(load(true, 5))
		r.expectError(errOf(db.Prepare(copyIn))) // it needs a transaction

		r.expect([][]string{{"1", "2", "5"}, {"b\tc"}}, r.resultSets(db, "SELECT n FROM t ORDER BY n; SELECT tags[2] FROM t LIMIT 1"))
	})
}
