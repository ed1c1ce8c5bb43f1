// Package dialect holds everything that is particular to one kind of server or driver.
package dialect

import (
	"database/sql/driver"
	"reflect"
	"strings"

	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// Dialect describes one kind of server. The pool asks it and never tests for a server by name.
type Dialect struct {
	// Name is shown to people.
	Name string

	// Replaceable means that a new connection is as good as an old one. Where it is false, data may live in
	// the connection (SQLite's :memory:), so the pool closes none by default and waits for one that it is tending.
	Replaceable bool

	// Scripted means that the driver is a mock, on which any call that the program did not make spoils a test.
	Scripted bool

	// Inspect says what a query does to its session: nil for ordinary SQL, at no allocation.
	Inspect func(query string) *sqlscan.Effects

	// NewSession starts following a new connection. It does no I/O.
	NewSession func(conn driver.Conn) Session
}

// The dialects.
var (
	MySQL    = &Dialect{Name: "MySQL", Replaceable: true, Inspect: sqlscan.MySQL, NewSession: newMySQLSession}
	Postgres = &Dialect{Name: "PostgreSQL", Replaceable: true, Inspect: sqlscan.Postgres, NewSession: newPostgresSession}
	SQLite   = &Dialect{Name: "SQLite", Inspect: sqlscan.SQLite, NewSession: newSQLiteSession}
	Generic  = &Dialect{Name: "generic", Inspect: sqlscan.Generic, NewSession: newGenericSession}
	Mock     = &Dialect{Name: "sqlmock", Scripted: true, Inspect: inspectNothing, NewSession: newMockSession}
)

// driverPackages maps the start of a driver's import path to its dialect.
var driverPackages = map[string]*Dialect{
	"github.com/go-sql-driver/mysql": MySQL,
	"github.com/jackc/pgx":           Postgres,
	"github.com/lib/pq":              Postgres,
	"modernc.org/sqlite":             SQLite,
	"github.com/mattn/go-sqlite3":    SQLite,
	"github.com/DATA-DOG/go-sqlmock": Mock,
}

// Detect returns the dialect of d, or [Generic].
func Detect(d driver.Driver) *Dialect {
	for root, dialect := range driverPackages {
		if declaredUnder(d, root) {
			return dialect
		}
	}
	return Generic
}

// declaredUnder reports whether the type of d comes from the package at root or from one below it.
func declaredUnder(d driver.Driver, root string) bool {
	t := reflect.TypeOf(d)
	if t == nil {
		return false
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return strings.HasPrefix(t.PkgPath()+"/", root+"/")
}
