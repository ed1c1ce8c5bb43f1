// Package fakedb is a database driver for tests. It counts and logs what it is asked, notices misuse, and lets a test
// delay, stall or fail any call. It blocks only on channels and timers, so it works under testing/synctest.
//
// Every statement succeeds unless a hook says otherwise, and a query that has no scripted answer returns no rows.
package fakedb

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Options choose what kind of driver the fake is. The zero value has every optional interface.
type Options struct {
	NoPing      bool // no driver.Pinger
	NoReset     bool // no driver.SessionResetter
	NoValidator bool // no driver.Validator
	Legacy      bool // no contexts, unprepared calls, argument checks, column types or further result sets
	PlainCalls  bool // with Legacy: unprepared calls after all, through driver.Execer and driver.Queryer

	CancelKills bool // a context that ends during a call, or while rows are open, costs the connection
	SkipArgs    bool // an unprepared call with arguments gets driver.ErrSkip

	// CheckArg is the connection's driver.NamedValueChecker. Nil leaves arguments to the default conversion.
	CheckArg func(*driver.NamedValue) error

	// CheckStmtArg is the statements' driver.NamedValueChecker, which Legacy leaves out, and ConvertColumn is their
	// driver.ColumnConverter. Nil leaves that interface out.
	CheckStmtArg  func(*driver.NamedValue) error
	ConvertColumn func(index int) driver.ValueConverter
}

// LikeMySQL behaves as go-sql-driver/mysql does.
func LikeMySQL() Options { return Options{CancelKills: true, SkipArgs: true} }

// Oldest has none of the optional interfaces.
func Oldest() Options { return Options{NoPing: true, NoReset: true, NoValidator: true, Legacy: true} }

// Counts is what a fake has seen so far.
type Counts struct {
	Dials  int // begun
	Opens  int // dials that succeeded
	Closes int
	Live   int // Opens - Closes
	Peak   int // of Live

	Prepares   int // that succeeded
	StmtCloses int
	OpenStmts  int // on live connections
}

// DB is a server and its [driver.Connector]. It is safe for concurrent use.
type DB struct {
	opts Options

	mu         sync.Mutex // also guards the connections; never held during a hook
	counts     Counts
	calls      map[Op]int
	conns      []*Conn
	hooks      map[Op]Hook
	onceHooks  map[Op][]Hook
	responders []Responder
	misuse     []error
}

// New returns a fake with no connections and no script.
func New(opts Options) *DB {
	return &DB{opts: opts, calls: map[Op]int{}, hooks: map[Op]Hook{}, onceHooks: map[Op][]Hook{}}
}

// Connect opens a connection.
func (db *DB) Connect(ctx context.Context) (driver.Conn, error) {
	db.mu.Lock()
	db.counts.Dials++
	db.calls[Connect]++
	hook := db.takeHookLocked(Connect)
	db.mu.Unlock()
	if err := hook(ctx, Call{Op: Connect}); err != nil {
		return nil, err
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	c := &Conn{db: db, id: len(db.conns) + 1, killed: make(chan struct{})}
	db.conns = append(db.conns, c)
	db.counts.Opens++
	db.counts.Live++
	db.counts.Peak = max(db.counts.Peak, db.counts.Live)
	return c.withInterfaces(db.opts), nil
}

// Driver returns a driver that connects to db whatever the data source name.
func (db *DB) Driver() driver.Driver {
	if db.opts.Legacy {
		return legacyDriver{db}
	}
	return modernDriver{legacyDriver{db}}
}

type legacyDriver struct{ db *DB }

func (d legacyDriver) Open(string) (driver.Conn, error) { return d.db.Connect(context.Background()) }

type modernDriver struct{ legacyDriver }

func (d modernDriver) OpenConnector(string) (driver.Connector, error) { return d.db, nil }

// Counts returns the counters.
func (db *DB) Counts() Counts {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.counts
}

// Count returns how many calls of one kind have begun, on all connections.
func (db *DB) Count(op Op) int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.calls[op]
}

// Conns returns every connection ever opened, the oldest first.
func (db *DB) Conns() []*Conn {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.Clone(db.conns)
}

// Conn returns the connection with this id. Ids count from 1.
func (db *DB) Conn(id int) *Conn {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.conns[id-1]
}

// KillAll is [Conn.Kill] for every connection opened so far.
func (db *DB) KillAll() {
	for _, c := range db.Conns() {
		c.Kill()
	}
}

// SilenceAll is [Conn.Silence] for every connection opened so far.
func (db *DB) SilenceAll() {
	for _, c := range db.Conns() {
		c.Silence()
	}
}

// Misuse reports the breaches of the driver contract so far: two calls at once on a connection,
// or a call on something closed.
func (db *DB) Misuse() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	return errors.Join(db.misuse...)
}

// Verify is for the end of a test. It reports misuse, and every connection that is still open.
func (db *DB) Verify() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	problems := slices.Clone(db.misuse)
	for _, c := range db.conns {
		if !c.closed {
			problems = append(problems, fmt.Errorf("fakedb: connection %d is still open, with %d statements", c.id, c.openStmts))
		}
	}
	return errors.Join(problems...)
}
