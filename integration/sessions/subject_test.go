// Package sessions checks on real servers that each borrower gets a clean session.
package sessions

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestMain(m *testing.M) { server.Main(m) }

var mysqlKinds = []server.Kind{server.MariaDB, server.MySQL, server.MySQL84}

func eachPostgresDriver(t *testing.T, f func(*testing.T, server.Database)) {
	t.Helper()
	for _, name := range []string{"pgx", "postgres"} {
		t.Run(name, func(t *testing.T) {
			d := server.Fresh(t, server.Postgres)
			d.Driver = name
			f(t, d)
		})
	}
}

// subject is a DB with one connection, so that the next borrower gets what the last one left.
type subject struct {
	t     *testing.T
	db    *sql.DB
	mysql bool
	pool  *sqlpool.Pool // nil for database/sql alone
}

// choose returns the text for this subject's server.
func (s *subject) choose(mysql, postgres string) string {
	if s.mysql {
		return mysql
	}
	return postgres
}

// querier is a DB, a lease or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// with runs f as one lease.
func (s *subject) with(f func(querier)) {
	s.t.Helper()
	conn, err := s.db.Conn(s.t.Context())
	require.NoError(s.t, err)
	defer func() { require.NoError(s.t, conn.Close()) }()
	f(conn)
}

// lease runs the statements as one lease.
func (s *subject) lease(statements ...string) {
	s.t.Helper()
	s.with(func(q querier) { run(s.t, q, statements...) })
}

// next returns the answer that the next borrower gets.
func (s *subject) next(query string) (got string) {
	s.t.Helper()
	s.with(func(q querier) { got = answer(s.t, q, query) })
	return got
}

// id tells this connection from any other.
func (s *subject) id() string {
	s.t.Helper()
	return s.next(s.choose("SELECT CONNECTION_ID()", "SELECT pg_backend_pid()"))
}

// run executes statements. The server must refuse those marked with a leading "!".
func run(t *testing.T, q querier, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		statement, refused := strings.CutPrefix(statement, "!")
		_, err := q.ExecContext(t.Context(), statement)
		require.Equal(t, refused, err != nil, "%s: %v", statement, err)
	}
}

// answer returns a query's rows, or its error, as text.
func answer(t *testing.T, q querier, query string, args ...any) string {
	t.Helper()
	rows, err := q.QueryContext(t.Context(), query, args...)
	if err != nil {
		return "error: " + err.Error()
	}
	defer func() { require.NoError(t, rows.Close()) }()
	columns, err := rows.Columns()
	require.NoError(t, err)
	var cells []string
	for rows.Next() {
		row := make([]any, len(columns))
		for i := range row {
			row[i] = new(sql.Null[string])
		}
		require.NoError(t, rows.Scan(row...))
		for _, cell := range row {
			if value, _ := cell.(*sql.Null[string]); value.Valid {
				cells = append(cells, value.V)
			} else {
				cells = append(cells, "NULL")
			}
		}
	}
	require.NoError(t, rows.Err())
	return strings.Join(cells, " ")
}

func open(t *testing.T, d server.Database, dsn string, initSQL ...string) *subject {
	t.Helper()
	return openWith(t, d, dsn, sqlpool.Config{MaxOpen: 1, InitSQL: initSQL})
}

func openWith(t *testing.T, d server.Database, dsn string, cfg sqlpool.Config) *subject {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.CheckTimeout = time.Minute // a busy machine must not cost a connection
	pool, err := sqlpool.Open(d.Driver, dsn, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return &subject{t: t, db: pool.DB(), pool: pool, mysql: d.Driver == "mysql"}
}

// direct sends a statement straight to the DB.
func (s *subject) direct(statement string, args ...any) {
	s.t.Helper()
	_, err := s.db.ExecContext(s.t.Context(), statement, args...)
	require.NoError(s.t, err, statement)
}

// plain is a subject on database/sql alone.
func plain(t *testing.T, d server.Database, dsn string) *subject {
	t.Helper()
	db, err := sql.Open(d.Driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	db.SetMaxOpenConns(1)
	return &subject{t: t, db: db, mysql: d.Driver == "mysql"}
}
