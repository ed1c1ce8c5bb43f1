// Package libraries_test runs real libraries and drivers on plain database/sql and on the pool, and compares.
package libraries_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestMain(m *testing.M) { server.Main(m) }

// patience bounds what should take a moment, with room for a busy machine.
const patience = time.Minute

// backend is a database and a driver for it.
type backend struct {
	name    string
	driver  string
	dialect sqlpool.Dialect
	kind    server.Kind // empty for SQLite
}

var (
	mariadb = backend{"mariadb", "mysql", sqlpool.DialectMySQL, server.MariaDB}
	mysql9  = backend{"mysql", "mysql", sqlpool.DialectMySQL, server.MySQL}
	pgxStd  = backend{"pgx", "pgx", sqlpool.DialectPostgres, server.Postgres}
	libpq   = backend{"libpq", "postgres", sqlpool.DialectPostgres, server.Postgres}
	modernc = backend{"modernc", "sqlite", sqlpool.DialectSQLite, ""}
	mattn   = backend{"mattn", "sqlite3", sqlpool.DialectSQLite, ""}

	mysqls      = []backend{mariadb, mysql9}
	postgreses  = []backend{pgxStd, libpq}
	sqlites     = []backend{modernc, mattn}
	servers     = slices.Concat(mysqls, postgreses)
	allBackends = slices.Concat(servers, sqlites)
)

// way is one way to come by a DB.
type way struct {
	name string
	open func(r *run, dsn string) *sql.DB
}

var (
	plain = way{"plain", func(r *run, dsn string) *sql.DB { return must(sql.Open(r.driver, dsn))(r) }}

	opened = way{"Open", func(r *run, dsn string) *sql.DB {
		return r.watch(must(sqlpool.Open(r.driver, dsn, r.cfg))(r)).DB()
	}}

	// QueryTimeout makes the pool wrap Rows, and make its calls on other goroutines.
	registered = way{"Register and QueryTimeout", func(r *run, dsn string) *sql.DB {
		r.cfg.QueryTimeout = patience
		return must(sql.Open(r.register(dsn), dsn))(r)
	}}
)

// run is one scenario on one empty database, reached in one way. Its assertions are for the test's own goroutine.
type run struct {
	*require.Assertions
	backend
	t   *testing.T
	ctx context.Context
	way way
	cfg sqlpool.Config // for the pools opened from now on
	dsn func(params ...string) string

	seen     []string
	warnings *warnings
}

// compare runs scenario on each backend, without the pool and with it, and requires that it saw the same.
func compare(t *testing.T, backends []backend, scenario func(*run)) {
	compareWays(t, backends, []way{plain, opened, registered}, scenario)
}

// compareWays holds every other way to the first.
func compareWays(t *testing.T, backends []backend, ways []way, scenario func(*run)) {
	for _, b := range backends {
		t.Run(b.name, func(t *testing.T) {
			var reference []string
			for i, w := range ways {
				t.Run(w.name, func(t *testing.T) {
					r := newRun(t, b, w)
					if scenario(r); i == 0 {
						reference = r.seen
					} else if reference != nil { // -run may have left it out
						r.Equal(reference, r.seen)
					}
				})
			}
		})
	}
}

// onPool runs a scenario in which the pool is meant to differ.
func onPool(t *testing.T, backends []backend, scenario func(*run)) {
	compareWays(t, backends, []way{opened}, scenario)
}

func newRun(t *testing.T, b backend, w way) *run {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &run{Assertions: require.New(t), backend: b, t: t, ctx: ctx, way: w, warnings: &warnings{}}
	r.cfg = sqlpool.Config{CheckTimeout: patience, Logger: slog.New(slog.NewTextHandler(r.warnings, nil))}
	if b.kind == "" {
		r.dsn = sqliteFile(b, filepath.Join(t.TempDir(), "test.db"))
	} else {
		database := server.Fresh(t, b.kind)
		database.Driver = b.driver
		r.dsn = database.DSN
	}
	t.Cleanup(func() { assert.Empty(t, r.warnings.unexpected()) })
	return r
}

func sqliteFile(b backend, path string) func(params ...string) string {
	settings := "_pragma=busy_timeout(60000)&_pragma=synchronous(off)"
	if b == mattn {
		settings = "_busy_timeout=60000&_sync=off"
	}
	return func(params ...string) string {
		return "file:" + path + "?" + strings.Join(append(params, settings), "&")
	}
}

// open returns a new DB on the run's database. mysqlParams go into the DSN of that driver only.
func (r *run) open(mysqlParams ...string) *sql.DB {
	if r.dialect != sqlpool.DialectMySQL {
		mysqlParams = nil
	}
	return r.openDSN(r.dsn(mysqlParams...))
}

func (r *run) openDSN(dsn string) *sql.DB {
	db := r.way.open(r, dsn)
	r.t.Cleanup(func() { assert.NoError(r.t, db.Close()) })
	return db
}

// watch fails the test if a connection is still borrowed at its end.
func (r *run) watch(pool *sqlpool.Pool) *sqlpool.Pool {
	r.t.Cleanup(func() {
		assert.NoError(r.t, pool.Close())
		assert.Eventually(r.t, func() bool { return pool.Stats().OpenConnections == 0 }, patience, time.Millisecond)
	})
	return pool
}

var driverNames atomic.Int64

func newDriverName() string { return fmt.Sprintf("driver-%d", driverNames.Add(1)) }

// register puts the run's driver behind a pool, and returns the new name.
func (r *run) register(dsn string) string {
	probe := must(sql.Open(r.driver, dsn))(r)
	defer probe.Close()
	name := newDriverName()
	r.NoError(sqlpool.Register(name, probe.Driver(), r.cfg))
	return name
}

// note records something that must be the same with and without the pool.
func (r *run) note(got any) { r.seen = append(r.seen, fmt.Sprintf("%+v", got)) }

// expect is note for something whose value is known.
func (r *run) expect(want, got any) {
	r.t.Helper()
	r.Equal(want, got)
	r.note(got)
}

// expectError requires an error, and notes its type and text.
func (r *run) expectError(err error) {
	r.t.Helper()
	r.Error(err)
	r.note(fmt.Sprintf("%T: %v", err, err))
}

// choose returns the text for the run's dialect.
func (r *run) choose(mysql, postgres, sqlite string) string {
	return map[sqlpool.Dialect]string{
		sqlpool.DialectMySQL: mysql, sqlpool.DialectPostgres: postgres, sqlpool.DialectSQLite: sqlite,
	}[r.dialect]
}

// runner is what a DB, a Tx and both kinds of Conn have in common.
type runner interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (r *run) exec(on runner, query string, args ...any) sql.Result {
	r.t.Helper()
	return must(on.ExecContext(r.ctx, query, args...))(r)
}

// column returns a query's only column as text.
func (r *run) column(on runner, query string, args ...any) []string {
	r.t.Helper()
	rows := must(on.QueryContext(r.ctx, query, args...))(r)
	defer rows.Close()
	return r.readSet(rows)
}

func (r *run) readSet(rows *sql.Rows) (values []string) {
	r.t.Helper()
	for rows.Next() {
		var value string
		r.NoError(rows.Scan(&value))
		values = append(values, value)
	}
	r.NoError(rows.Err())
	return values
}

// value returns a query's only value as text.
func (r *run) value(on runner, query string, args ...any) (value string) {
	r.t.Helper()
	r.NoError(on.QueryRowContext(r.ctx, query, args...).Scan(&value))
	return value
}

// together calls f on n goroutines, and requires that none fails.
func (r *run) together(n int, f func(i int) error) {
	r.t.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = f(i) })
	}
	wg.Wait()
	r.Equal(make([]error, n), errs)
}

// must(f())(r) returns f's value, and ends the test if f failed.
func must[T any](value T, err error) func(*run) T {
	return func(r *run) T {
		r.t.Helper()
		r.NoError(err)
		return value
	}
}

func errOf[T any](_ T, err error) error { return err }

// warnings keeps what the pools of a run have logged.
type warnings struct {
	mu      sync.Mutex
	lines   []string
	allowed []string
}

func (w *warnings) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(line))
	return len(line), nil
}

// allow lets warnings that contain text pass, and returns those so far.
func (w *warnings) allow(text string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowed = append(w.allowed, text)
	return slices.DeleteFunc(slices.Clone(w.lines), func(line string) bool { return !strings.Contains(line, text) })
}

func (w *warnings) unexpected() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.lines), func(line string) bool {
		return slices.ContainsFunc(w.allowed, func(text string) bool { return strings.Contains(line, text) })
	})
}
