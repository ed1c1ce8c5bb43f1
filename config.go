package sqlpool

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// Config holds a pool's settings. The zero value of every field selects its default, so Config{} is a good start.
// A negative duration turns its feature off.
type Config struct {
	// MaxOpen is the most connections that may be open or opening at once. The default is 25, or with [Wrap] the
	// wrapped DB's limit if it has one. Negative means no limit. More than the server can run at once only adds latency.
	MaxOpen int

	// ServerShare is the fraction of the server's max_connections, or of the account's own limit, that the pool may hold,
	// within MaxOpen. All clients together should stay within 70–80%, so each of six processes sets 0.75/6.
	// The limit is read at each dial and every CheckInterval, from MySQL, MariaDB and PostgreSQL; a MySQL or MariaDB
	// account's own limit only at each dial. The default is off.
	ServerShare float64

	// Autoscale lets the limit move by itself, between MinIdle (or 1) and what MaxOpen and ServerShare allow. It grows
	// while more connections bring more throughput, and shrinks when they bring only latency or traffic falls.
	// [Stats] shows the limit in force. MaxWaiters still counts from MaxOpen. The default is off.
	Autoscale bool

	// MaxIdle is the most connections kept while unused. It defaults to MaxOpen and never exceeds it.
	// Negative means none. Anything below MaxOpen makes bursts of work close and dial connections.
	MaxIdle int

	// MinIdle is how many unused connections the pool keeps ready, as far as MaxOpen and MaxIdle leave room.
	// They are opened in the background; see [Pool.Warm]. With the default, 0, nothing is dialled until first use.
	MinIdle int

	// AcquireTimeout ends a wait for a connection with [ErrAcquireTimeout]. The default is 30 s.
	// The caller's own deadline applies too.
	AcquireTimeout time.Duration

	// MaxWaiters is how many callers may queue once MaxOpen callers hold a connection or are about to get one.
	// Further callers get [ErrTooManyWaiters]. The default is no limit. Negative means that nobody queues.
	MaxWaiters int

	// DialTimeout bounds the opening of one connection, InitSQL and OnConnect included. The default is 10 s.
	DialTimeout time.Duration

	// QueryTimeout ends a statement, the reading of its rows included, with [ErrQueryTimeout], and closes its connection.
	// It also bounds each Prepare, Begin, Commit and Rollback. It is the guard against a network that goes silent under
	// a call with no deadline, so set it well above the slowest honest statement. The default is off.
	QueryTimeout time.Duration

	// IdleTimeout closes a connection that has been unused for this long, down to MinIdle. The default is 60 s
	// for MySQL and PostgreSQL, and off for other drivers, where data may live in the connection.
	IdleTimeout time.Duration

	// MaxLifetime retires a connection at this age, less up to 10% so that connections opened together do not
	// leave together. A connection in use is never interrupted. The default is 30 min for MySQL and PostgreSQL,
	// and off for other drivers.
	MaxLifetime time.Duration

	// CheckAfter is how long a connection may be unused and still be lent without a ping. The default is 1 s.
	CheckAfter time.Duration

	// CheckInterval is how often unused connections are pinged, which finds dead ones early and keeps firewalls
	// from forgetting the rest. The default is 30 s. The pool pings more often if the server closes idle sessions sooner.
	CheckInterval time.Duration

	// CheckTimeout bounds a ping, and the cleaning of a released connection. A connection that takes longer
	// is closed. The default is 1 s; raise it for a distant server.
	CheckTimeout time.Duration

	// CheckQuery is run in place of the driver's ping, to test the whole path of a statement. It is tried on the first
	// connection, where a failure counts as a failed dial.
	CheckQuery string

	// LeakAfter logs, once, each borrower that holds a connection for this long, with its file, line and last statement.
	// It also adds those to [Pool.Holders] and to timeout errors, at a few microseconds a borrow. The default is off.
	LeakAfter time.Duration

	// InitSQL is run, in order, on each new connection. A failure counts as a failed dial.
	// What it and OnConnect set is the baseline that sessions are restored to.
	InitSQL []string

	// OnConnect is called for each new connection, after InitSQL and before any borrower. An error or a panic counts
	// as a failed dial and closes the connection. It must use conn only, and not after it returns.
	OnConnect func(ctx context.Context, conn *Conn) error

	// Session says what becomes of a SET, a USE, a bare BEGIN and the like. The default is [SessionRestore].
	Session SessionMode

	// StatementCache is how many statements each MySQL connection keeps prepared, which saves one of the two round trips
	// of a call with arguments. The default is 64. Negative turns the cache off. Other servers' drivers need none.
	StatementCache int

	// Dialect names the server. It is needed only when a wrapper, such as a tracing driver, hides the driver's type.
	Dialect Dialect

	// DisableKill stops the pool from sending KILL to MySQL for a statement that its caller has abandoned.
	// Such a statement then runs on outside MaxOpen, and may commit later.
	DisableKill bool

	// TransactionPooling says that the address is a proxy which gives each transaction any of its server connections,
	// as PgBouncer does in transaction mode. It turns off KILL, the statement cache and the restoring of sessions.
	// A transaction left open is still rolled back.
	//
	// The driver must not rely on prepared statements either, unless the proxy tracks them. Avoid Prepare, and give pgx
	// default_query_exec_mode=exec and lib/pq binary_parameters=yes. Otherwise lib/pq can run another client's statement.
	TransactionPooling bool

	// Name tells this pool from others in logs and errors.
	Name string

	// Logger receives warnings, each kind at most once in 10 s. The default is [slog.Default].
	Logger *slog.Logger
}

// Dialect names a kind of server.
type Dialect int

// The values of [Config.Dialect].
const (
	DialectAuto     Dialect = iota // decided by the driver's type
	DialectMySQL                   // MySQL and MariaDB
	DialectPostgres                // PostgreSQL
	DialectSQLite                  // SQLite
	DialectGeneric                 // any other: the pool sends no SQL of its own
)

var dialects = [...]*dialect.Dialect{
	DialectMySQL:    dialect.MySQL,
	DialectPostgres: dialect.Postgres,
	DialectSQLite:   dialect.SQLite,
	DialectGeneric:  dialect.Generic,
}

// String returns the dialect's name.
func (d Dialect) String() string {
	switch {
	case d == DialectAuto:
		return "auto"
	case !d.valid():
		return fmt.Sprintf("Dialect(%d)", int(d))
	}
	return dialects[d].Name
}

func (d Dialect) valid() bool { return d >= 0 && int(d) < len(dialects) }
