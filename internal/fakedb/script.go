package fakedb

import (
	"context"
	"database/sql/driver"
	"slices"
	"time"
)

// Op is a kind of driver call.
type Op string

// The calls that can be hooked.
const (
	Connect   Op = "connect"
	Ping      Op = "ping"
	Reset     Op = "reset"
	Exec      Op = "exec"  // prepared or not
	Query     Op = "query" // prepared or not
	Prepare   Op = "prepare"
	StmtClose Op = "close statement"
	Next      Op = "next row"
	RowsClose Op = "close rows"
	Begin     Op = "begin"
	Commit    Op = "commit"
	Rollback  Op = "rollback"
	Close     Op = "close"
)

// Call is one driver call.
type Call struct {
	Op        Op
	Conn      *Conn // nil for Connect
	Query     string
	Args      []driver.NamedValue
	Prepared  bool             // an Exec or Query through a statement
	TxOptions driver.TxOptions // of a Begin
}

// String returns the call as [Conn.Log] shows it: "ping", "exec DELETE FROM t".
func (c Call) String() string {
	if c.Query == "" {
		return string(c.Op)
	}
	return string(c.Op) + " " + c.Query
}

// Hook runs inside a call, which fails with the hook's error. [driver.ErrBadConn] also kills the connection.
// A call that takes no context passes one that never ends.
type Hook func(ctx context.Context, call Call) error

// On sets the hook for every later call of one kind, in place of the last. Nil removes it.
func (db *DB) On(op Op, hook Hook) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.hooks[op] = hook
}

// Once queues hooks for the next calls of one kind, one call each. They stand in for the hook set by On.
func (db *DB) Once(op Op, hooks ...Hook) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.onceHooks[op] = append(db.onceHooks[op], hooks...)
}

func (db *DB) takeHookLocked(op Op) Hook {
	hook := db.hooks[op]
	if queue := db.onceHooks[op]; len(queue) > 0 {
		hook, db.onceHooks[op] = queue[0], queue[1:]
	}
	if hook == nil {
		return Fail(nil)
	}
	return hook
}

// Fail returns err.
func Fail(err error) Hook { return func(context.Context, Call) error { return err } }

// Panic panics with message.
func Panic(message string) Hook { return func(context.Context, Call) error { panic(message) } }

// Delay takes d, or fails when the context ends.
func Delay(d time.Duration) Hook {
	return func(ctx context.Context, _ Call) error { return await(ctx, time.After(d)) }
}

// Stall waits until it can receive from until, or fails when the context ends. With nil it waits for the context alone.
func Stall(until <-chan struct{}) Hook {
	return func(ctx context.Context, _ Call) error { return await(ctx, until) }
}

func await[T any](ctx context.Context, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Deaf runs hook as a driver would that ignores its context.
func Deaf(hook Hook) Hook {
	return func(ctx context.Context, call Call) error { return hook(context.WithoutCancel(ctx), call) }
}

// Steps runs hooks in order until one fails.
func Steps(hooks ...Hook) Hook {
	return func(ctx context.Context, call Call) error {
		for _, hook := range hooks {
			if err := hook(ctx, call); err != nil {
				return err
			}
		}
		return nil
	}
}

// ForQuery runs hook only for calls with exactly this text.
func ForQuery(query string, hook Hook) Hook {
	return func(ctx context.Context, call Call) error {
		if call.Query != query {
			return nil
		}
		return hook(ctx, call)
	}
}

// IDQuery returns one row with the id of its connection.
const IDQuery = "SELECT fake_connection_id()"

// Table is one result set.
type Table struct {
	Columns []string
	Types   []string // the columns' database type names; may be nil
	Rows    [][]driver.Value
}

// Column returns a table of one column, with a row for each value.
func Column(name string, values ...driver.Value) Table {
	table := Table{Columns: []string{name}}
	for _, value := range values {
		table.Rows = append(table.Rows, []driver.Value{value})
	}
	return table
}

// Responder returns a query's result sets, or nil to leave the query to the responders added before it.
type Responder func(Call) []Table

// Respond adds a responder.
func (db *DB) Respond(r Responder) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.responders = append(db.responders, r)
}

// Answer sets the result sets of the query with exactly this text.
func (db *DB) Answer(query string, sets ...Table) {
	db.Respond(func(call Call) []Table {
		if call.Query != query {
			return nil
		}
		return sets
	})
}

func (db *DB) answer(call Call) []Table {
	db.mu.Lock()
	responders := db.responders
	db.mu.Unlock()
	for _, respond := range slices.Backward(responders) {
		if sets := respond(call); len(sets) > 0 {
			return sets
		}
	}
	if call.Query == IDQuery {
		return []Table{Column("id", int64(call.Conn.id))}
	}
	return []Table{{}}
}
