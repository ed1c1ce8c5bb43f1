package libraries_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sqlpool/sqlpool"
)

// tracing opens DBs with otelsql at some place in the stack, and records their spans.
type tracing struct{ spans *tracetest.SpanRecorder }

func (tr *tracing) option() otelsql.Option {
	tr.spans = tracetest.NewSpanRecorder()
	return otelsql.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(tr.spans)))
}

func (tr *tracing) alone() way {
	return way{"plain", func(r *run, dsn string) *sql.DB { return must(otelsql.Open(r.driver, dsn, tr.option()))(r) }}
}

func (tr *tracing) over() way {
	return way{"over the pool", func(r *run, dsn string) *sql.DB {
		return must(otelsql.Open(r.register(dsn), dsn, tr.option()))(r)
	}}
}

func (tr *tracing) under(withDialect bool) way {
	return way{fmt.Sprint("under the pool, Dialect ", withDialect), func(r *run, dsn string) *sql.DB {
		if withDialect {
			r.cfg.Dialect = r.dialect
		}
		probe := must(sql.Open(r.driver, dsn))(r)
		defer probe.Close()
		name := newDriverName()
		sql.Register(name, otelsql.WrapDriver(probe.Driver(), tr.option()))
		return r.watch(must(sqlpool.Open(name, dsn, r.cfg))(r)).DB()
	}}
}

// count returns how many spans have the given name and, unless that is empty, statement.
func (tr *tracing) count(name otelsql.Method, statement string) (n int) {
	for _, span := range tr.spans.Ended() {
		matches := statement == ""
		for _, attr := range span.Attributes() {
			matches = matches || attr.Value.AsString() == statement
		}
		if matches && span.Name() == string(name) {
			n++
		}
	}
	return n
}

var tracedBackends = []backend{mysql9, pgxStd, libpq, modernc}

func TestOtelsql(t *testing.T) {
	var tr tracing
	compareWays(t, tracedBackends, []way{tr.alone(), tr.under(true), tr.under(false), tr.over()}, func(r *run) {
		r.cfg.MaxOpen = 2
		db := r.open()
		r.exec(db, "CREATE TABLE t (n INT)")
		insert := "INSERT INTO t VALUES " + r.choose("(?)", "($1)", "(?)")
		stmt := must(db.Prepare(insert))(r)
		r.together(10, func(i int) error { return errOf(stmt.ExecContext(r.ctx, i)) })
		tx := must(db.Begin())(r)
		r.NoError(errOf(tx.Stmt(stmt).Exec(100)))
		r.NoError(tx.Rollback())
		r.NoError(stmt.Close())
		r.expect(11, tr.count(otelsql.MethodStmtExec, insert))
		r.expect(1, tr.count(otelsql.MethodTxRollback, ""))

		r.together(10, func(i int) error { return errOf(db.ExecContext(r.ctx, insert, i)) })
		r.expectError(errOf(db.Exec("DELETE FROM t WHERE nothing")))
		r.expect("90", r.value(db, "SELECT SUM(n) FROM t"))
		r.expect(1, tr.count(otelsql.MethodConnQuery, "SELECT SUM(n) FROM t"))

		// One expression reaches the driver in every order.
		conn := must(db.Conn(r.ctx))(r)
		defer conn.Close()
		r.NoError(conn.Raw(func(raw any) error {
			traced := sqlpool.DriverConn(raw).(interface{ Raw() driver.Conn })
			r.expect(map[backend]string{mysql9: "*mysql.mysqlConn", pgxStd: "*stdlib.Conn", libpq: "*pq.conn", modernc: "*sqlite.conn"}[r.backend],
				fmt.Sprintf("%T", sqlpool.DriverConn(traced.Raw())))
			return nil
		}))
	})
}

// settingAfterLease changes a setting inside a lease, and returns what the same session shows afterwards.
func (r *run) settingAfterLease() string {
	r.cfg.MaxOpen = 1
	db := r.open()
	session := r.choose("SELECT CONNECTION_ID()", "SELECT pg_backend_pid()", "")
	conn := must(db.Conn(r.ctx))(r)
	id := r.value(conn, session)
	r.exec(conn, r.choose("SET div_precision_increment = 2", "SET geqo_effort = 2", ""))
	r.NoError(conn.Close())
	r.Equal(id, r.value(db, session))
	return r.value(db, r.choose("SELECT @@div_precision_increment", "SHOW geqo_effort", ""))
}

func TestOtelsqlAndSessions(t *testing.T) {
	var tr tracing
	t.Run("restored", func(t *testing.T) {
		compareWays(t, servers, []way{tr.under(true), tr.over()}, func(r *run) {
			r.expect(r.choose("4", "5", ""), r.settingAfterLease())
		})
	})
	t.Run("left alone while the driver is hidden", func(t *testing.T) {
		compareWays(t, servers, []way{tr.alone(), tr.under(false)}, func(r *run) { r.expect("2", r.settingAfterLease()) })
	})
}

func TestClosingOtelsqlClosesThePoolUnderIt(t *testing.T) {
	var tr tracing
	compareWays(t, []backend{pgxStd}, []way{tr.over()}, func(r *run) {
		db, observer := r.open(), plain.open(r, r.dsn())
		defer observer.Close()
		observer.SetMaxOpenConns(1)
		others := func() (n int) {
			const count = "SELECT COUNT(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user"
			if observer.QueryRow(count).Scan(&n) != nil {
				return -1
			}
			return n
		}
		r.NoError(db.Ping())
		r.Equal(1, others())
		r.NoError(db.Close())
		r.Eventually(func() bool { return others() == 0 }, patience, 5*time.Millisecond)
	})
}
