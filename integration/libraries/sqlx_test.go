package libraries_test

import (
	"database/sql"
	"testing"

	"github.com/jmoiron/sqlx"
)

type city struct {
	Name   string
	People int64
	Motto  sql.NullString
}

func TestSqlx(t *testing.T) {
	compare(t, allBackends, func(r *run) {
		// sqlx chooses its placeholders by the driver's name, so it is given the real one.
		db := sqlx.NewDb(r.open(), r.driver)
		db.MustExec("CREATE TABLE cities (name VARCHAR(20) PRIMARY KEY, people BIGINT NOT NULL, motto VARCHAR(40))")
		const insert = "INSERT INTO cities (name, people, motto) VALUES (:name, :people, :motto)"
		oslo, lima := city{"Oslo", 7, sql.NullString{String: "it's :here?", Valid: true}}, city{Name: "Lima", People: 99}
		r.expect(int64(2), must(must(db.NamedExec(insert, []city{oslo, lima}))(r).RowsAffected())(r))
		r.expectError(errOf(db.NamedExec(insert, oslo)))

		var cities []city
		query, args, err := sqlx.In("SELECT * FROM cities WHERE name IN (?) AND people > ? ORDER BY name", []string{"Oslo", "Lima", "Ur"}, 1)
		r.NoError(err)
		r.NoError(db.Select(&cities, db.Rebind(query), args...))
		r.expect([]city{lima, oslo}, cities)
		r.ErrorIs(db.Get(&city{}, db.Rebind("SELECT * FROM cities WHERE name = ?"), "Ur"), sql.ErrNoRows)

		for range 3 { // enough for the statement cache to take over
			rows := must(db.NamedQuery("SELECT * FROM cities WHERE people < :most", map[string]any{"most": 10}))(r)
			r.True(rows.Next())
			row := map[string]any{}
			r.NoError(rows.MapScan(row))
			r.NoError(rows.Close())
			r.expect(int64(7), row["people"])
			r.note(row)
		}

		grow := must(db.PrepareNamed("UPDATE cities SET people = people + :people WHERE name = :name"))(r)
		tx := db.MustBegin()
		tx.NamedStmt(grow).MustExec(city{Name: "Oslo", People: 1000})
		r.NoError(tx.Rollback())
		r.together(8, func(int) error { return errOf(grow.Exec(city{Name: "Oslo", People: 1})) })
		r.NoError(grow.Close())
		r.expectError(errOf(grow.Exec(oslo)))

		conn := must(db.Connx(r.ctx))(r)
		defer conn.Close()
		count := must(conn.PreparexContext(r.ctx, conn.Rebind("SELECT people FROM cities WHERE name = ?")))(r)
		defer count.Close()
		var people int
		r.NoError(count.Get(&people, "Oslo"))
		r.expect(15, people)
		r.expectError(count.Get(&people))
	})
}

func TestSqlxNeedsBindDriverForARegisteredName(t *testing.T) {
	onPool(t, []backend{pgxStd}, func(r *run) {
		name := r.register(r.dsn())
		db := must(sqlx.Connect(name, r.dsn()))(r)
		defer db.Close()
		r.Equal("SELECT ?::int", db.Rebind("SELECT ?::int"))
		sqlx.BindDriver(name, sqlx.DOLLAR)
		r.Equal("5", r.value(db, db.Rebind("SELECT ?::int"), 5))
	})
}
