package libraries_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"
)

// slowQuery outlasts a short deadline.
func (r *run) slowQuery() string {
	return r.choose("DO SLEEP(60)",
		"SELECT pg_sleep(60)",
		"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT COUNT(*) FROM c")
}

func TestDriversTypesAndErrors(t *testing.T) {
	compare(t, allBackends, func(r *run) {
		db := r.open("parseTime=true")
		r.exec(db, "CREATE TABLE things (id BIGINT PRIMARY KEY, name VARCHAR(9), price DECIMAL(8,2), made TIMESTAMP NULL, data "+
			r.choose("BLOB)", "BYTEA)", "BLOB)"))
		insert := "INSERT INTO things VALUES " + r.choose("(?, ?, ?, ?, ?)", "($1, $2, $3, $4, $5)", "(?, ?, ?, ?, ?)")
		made := time.Date(2020, 2, 29, 1, 2, 3, 0, time.UTC)
		type label string
		for id := range int8(3) {
			r.exec(db, insert, id, label("näme"), sql.Null[float64]{V: 1.5, Valid: true}, &made, []byte{0, 255})
		}
		r.expectError(errOf(db.Exec(insert, 1, nil, nil, nil, nil)))
		r.expectError(errOf(db.Exec(insert, 9)))
		r.expectError(errOf(db.Exec(insert, 9, struct{ C complex64 }{}, nil, nil, nil)))
		r.expectError(errOf(db.Prepare("SELEKT 1 FROM")))
		r.note(errOf(db.Exec(insert, sql.Named("id", 8), nil, nil, nil, nil)))

		rows := must(db.Query("SELECT * FROM things WHERE id = 2"))(r)
		defer rows.Close()
		r.True(rows.Next())
		for _, column := range must(rows.ColumnTypes())(r) {
			r.note(fmt.Sprint(column.Name(), column.DatabaseTypeName(), column.ScanType(),
				fmt.Sprint(column.Length()), fmt.Sprint(column.DecimalSize()), fmt.Sprint(column.Nullable())))
		}
		var (
			id    int
			name  string
			price float64
			when  time.Time
			data  sql.RawBytes
		)
		r.NoError(rows.Scan(&id, &name, &price, &when, &data))
		r.expect([]any{2, "näme", 1.5, made, sql.RawBytes{0, 255}}, []any{id, name, price, when.UTC(), data})
	})
}

func TestDriversRecoverFromCancel(t *testing.T) {
	compare(t, allBackends, func(r *run) {
		db := r.open()
		r.exec(db, "CREATE TABLE seq (n INT)")
		r.exec(db, "INSERT INTO seq VALUES (1), (2)")

		conn := must(db.Conn(r.ctx))(r)
		ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
		defer cancel()
		r.Error(errOf(conn.ExecContext(ctx, r.slowQuery()))) // which error depends on how far it got
		conn.Close()

		ctx, cancel = context.WithCancel(r.ctx)
		defer cancel()
		tx := must(db.BeginTx(ctx, nil))(r)
		r.exec(tx, "INSERT INTO seq VALUES (3)")
		cancel()
		err := tx.Commit()
		r.expect(true, errors.Is(err, context.Canceled) || errors.Is(err, sql.ErrTxDone))
		r.expect("2", r.value(db, "SELECT COUNT(*) FROM seq"))
	})
}
