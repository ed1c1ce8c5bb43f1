package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

var differentialRounds = flag.Int("differential.rounds", 1, "random programs for each mix of driver interfaces")

// TestDifferential runs random programs on plain database/sql and through the pool. The caller must see the same,
// and the driver must be sent the same statements and arguments.
func TestDifferential(t *testing.T) {
	const steps = 60
	mixes := driverMixes()
	for seed := range uint64(len(mixes) * *differentialRounds) {
		opts, route := mixes[seed%uint64(len(mixes))], randomRoute(rand.New(rand.NewPCG(seed, 1)))
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			want, got := runProgram(t, opts, nil, seed, steps), runProgram(t, opts, &route, seed, steps)
			for i := range want { // each has the same last line
				if want[i] != got[i] {
					t.Fatalf("driver %+v\npool %+v\nafter\n\t%s\nwithout the pool: %s\nwith the pool:    %s",
						opts, route, strings.Join(want[max(0, i-30):i], "\n\t"), want[i], got[i])
				}
			}
		})
	}
}

// driverMixes returns every distinct kind of fake.
func driverMixes() (mixes []fakedb.Options) {
	for bits := range 1 << 10 {
		has := func(bit int) bool { return bits>>bit&1 == 1 }
		o := fakedb.Options{
			NoPing: has(0), NoReset: has(1), NoValidator: has(2), Legacy: has(3),
			PlainCalls: has(4), CancelKills: has(5), SkipArgs: has(6),
		}
		if has(7) {
			o.CheckArg = argCheck("the connection")
		}
		if has(8) {
			o.CheckStmtArg = argCheck("the statement")
		}
		if has(9) {
			o.ConvertColumn = func(index int) driver.ValueConverter {
				return []driver.ValueConverter{driver.String, driver.Null{Converter: driver.Int32}, unconverted{}}[index%3]
			}
		}
		if o.Legacy && (has(7) || has(8) || o.SkipArgs && !o.PlainCalls) || !o.Legacy && o.PlainCalls {
			continue // these options would have no effect
		}
		if o.CancelKills && o.NoReset && o.NoValidator {
			continue // database/sql keeps the dead connections, and which call meets one is chance
		}
		mixes = append(mixes, o)
	}
	return mixes
}

type (
	driverOption struct{} // a checker removes it
	driverType   struct{} // a checker converts it
	smallInt     int8
	unconverted  struct{}

	valuer struct {
		value driver.Value
		err   error
	}
)

func (v valuer) Value() (driver.Value, error)                { return v.value, v.err }
func (unconverted) ConvertValue(v any) (driver.Value, error) { return v, nil }

func argCheck(who string) func(*driver.NamedValue) error {
	return func(arg *driver.NamedValue) error {
		switch arg.Value.(type) {
		case driverOption:
			return driver.ErrRemoveArgument
		case driverType:
			arg.Value = fmt.Sprint("number ", arg.Ordinal, ", converted by ", who)
			return nil
		case uint64, []int:
			return nil
		case float32:
			return fmt.Errorf("%s: %w", who, errServer)
		}
		return driver.ErrSkip
	}
}

var (
	usualArgs = []any{1, "2", nil, smallInt(3), new(4), sql.NullInt64{Int64: 5, Valid: true}, valuer{value: "6"}}
	oddArgs   = []any{
		true, 1.5, float32(2.5), []byte("b"), []byte(nil), time.Unix(9, 0).UTC(), uint64(math.MaxUint64), []int{1},
		(*int)(nil), (*valuer)(nil), valuer{err: errServer}, valuer{value: 7}, struct{}{}, driverOption{}, driverType{},
		sql.Named("a", 1), sql.Named("b", driverType{}), sql.Named("c", struct{}{}), sql.Named("", 2),
	}
	programTexts = []string{"SELECT one", "SELECT none", "SELECT sets", "SELECT one ?", "SELECT sets ? ?", "SELECT one ? ? ?", "SELECT typo ?"}
)

// route is a way through the pool.
type route struct {
	constructor string
	acquire     bool // in place of DB.Conn
	limitOnDB   bool
	timeout     time.Duration
}

func randomRoute(rng *rand.Rand) route {
	r := route{constructor: []string{"New", "Wrap", "Register"}[rng.IntN(3)], limitOnDB: rng.IntN(4) == 0}
	r.acquire = r.constructor != "Register" && rng.IntN(2) == 0
	r.timeout = time.Duration(rng.IntN(2)) * time.Hour
	return r
}

// programConn is what sql.Conn and sqlpool.Conn have in common.
type programConn interface {
	runner
	beginner
	PingContext(context.Context) error
	Raw(func(any) error) error
}

// scope is a DB, a connection or a transaction. Programs go on using one after its end.
type scope struct {
	name   string
	on     runner
	conn   *scope // the connection that it is, or runs on
	tx     *scope // of a connection: the transaction that has it now
	cancel context.CancelFunc
	close  func() error // of a connection
	ended  bool
}

type programStmt struct {
	*sql.Stmt
	name, text string
	scope      *scope
}

type programRows struct {
	*sql.Rows
	name   string
	cancel context.CancelFunc
}

// program makes random calls, and writes down what comes of them.
type program struct {
	rng     *rand.Rand
	opts    fakedb.Options
	fake    *fakedb.DB
	db      *sql.DB
	connect func(context.Context) (programConn, func() error, error)

	scopes []*scope // the DB first
	stmts  []programStmt
	rows   []programRows
	log    []string
	closed bool

	mu      sync.Mutex
	faultOp fakedb.Op // its next call in this step runs fault
	fault   fakedb.Hook
	sent    []string // in this step
}

// runProgram returns the log of one program. A nil route means no pool.
func runProgram(t *testing.T, opts fakedb.Options, via *route, seed uint64, steps int) []string {
	p := &program{rng: rand.New(rand.NewPCG(seed, 2)), opts: opts}
	synctest.Test(t, func(t *testing.T) {
		p.fake = fakedb.New(opts)
		p.script()
		closeRest := p.open(t, via)
		p.scopes = []*scope{{name: "db", on: p.db}}
		actions := []func(){
			p.exec, p.exec, p.query, p.query, p.queryRow, p.prepare, p.prepare, p.closeStmt, p.adoptStmt, p.readRows,
			p.begin, p.endTx, p.hold, p.letGo, p.ping, p.raw,
		}
		for step := range steps {
			if step == steps-5 && p.oneIn(2) {
				p.closed = true
				p.do(func() { p.see("db.Close", p.db.Close()) })
			}
			p.do(oneOf(p, actions))
		}
		p.finish()
		closeRest()
		sleep(time.Minute)
		if via != nil {
			require.NoError(t, p.fake.Verify())
		}
	})
	return append(p.log, "end")
}

func (p *program) open(t *testing.T, via *route) (closeRest func()) {
	p.connect = func(ctx context.Context) (programConn, func() error, error) {
		conn, err := p.db.Conn(ctx)
		return conn, func() error { _ = conn.Close(); return nil }, err
	}
	plain := sql.OpenDB(p.fake)
	if p.db = plain; via == nil {
		return func() {}
	}
	cfg := sqlpool.Config{MaxOpen: 100, QueryTimeout: via.timeout, Logger: slog.New(slog.DiscardHandler)}
	var pool *sqlpool.Pool
	var err error
	switch via.constructor {
	case "New":
		pool, err = sqlpool.New(p.fake, cfg)
	case "Wrap":
		pool, err = sqlpool.Wrap(plain, cfg)
	default:
		name := newDriverName()
		require.NoError(t, sqlpool.Register(name, p.fake.Driver(), cfg))
		p.db, err = sql.Open(name, "")
	}
	require.NoError(t, err)
	if pool != nil {
		p.db = pool.DB()
	}
	if via.limitOnDB {
		p.db.SetMaxOpenConns(100)
	}
	if via.acquire {
		viaDB := p.connect
		p.connect = func(ctx context.Context) (programConn, func() error, error) {
			conn, err := pool.Acquire(ctx)
			if err != nil && p.closed {
				return viaDB(ctx) // Acquire has its own word for this
			}
			return conn, func() error { conn.Release(); return nil }, err
		}
	}
	return func() { plain.Close() }
}

func (p *program) script() {
	first := fakedb.Table{
		Columns: []string{"n", "s"}, Types: []string{"INT", "TEXT"},
		Rows: [][]driver.Value{{int64(1), "a"}, {int64(2), []byte("b")}, {nil, nil}},
	}
	p.fake.Respond(func(call fakedb.Call) []fakedb.Table {
		return map[string][]fakedb.Table{
			"one": {first}, "sets": {first, fakedb.Column("empty"), fakedb.Column("f", 1.5)},
		}[strings.Fields(call.Query)[1]]
	})
	work := []fakedb.Op{fakedb.Exec, fakedb.Query, fakedb.Begin, fakedb.Commit, fakedb.Rollback}
	for _, op := range append(work, fakedb.Prepare, fakedb.Ping, fakedb.Next, fakedb.RowsClose) {
		p.fake.On(op, func(ctx context.Context, call fakedb.Call) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			if deadline, ok := ctx.Deadline(); op == fakedb.Ping && ok && time.Until(deadline) < time.Minute {
				return nil // the pool's own, under CheckTimeout
			}
			if op == p.faultOp {
				p.faultOp = ""
				return p.fault(ctx, call)
			}
			if strings.Contains(call.Query, "typo") {
				return errServer
			}
			if slices.Contains(work, op) {
				p.sent = append(p.sent, fmt.Sprintf("%v %#v prepared=%t %v", call, append([]driver.NamedValue(nil), call.Args...), call.Prepared, call.TxOptions))
			}
			return nil
		})
	}
}

// do runs one step, and all that it sets off.
func (p *program) do(action func()) {
	action()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sent) > 0 {
		p.see("  sent", p.sent)
	}
	p.sent, p.faultOp = nil, ""
}

func (p *program) finish() {
	for _, rows := range p.rows {
		p.do(func() { p.see(rows.name+".Close", rows.Close(), rows.Err()) })
	}
	for _, s := range slices.Backward(p.scopes) {
		if tx, ok := s.on.(*sql.Tx); ok {
			p.do(func() { p.see(s.name+".Rollback", tx.Rollback()) })
		} else if s.close != nil {
			p.do(func() { p.see(s.name+".Close", s.close()) })
		}
	}
	p.see("db.Close", p.db.Close())
}

var sentinels = []error{
	errServer, driver.ErrBadConn, context.Canceled, context.DeadlineExceeded, sql.ErrConnDone, sql.ErrTxDone, sql.ErrNoRows,
}

func (p *program) see(what string, results ...any) {
	for _, result := range results {
		what += fmt.Sprintf(" | %v", result)
		if err, ok := result.(error); ok {
			matches := func(sentinel error) bool { return errors.Is(err, sentinel) }
			what += fmt.Sprintf(" (== %d, Is %d)", slices.Index(sentinels, err), slices.IndexFunc(sentinels, matches))
		}
	}
	p.log = append(p.log, what)
}

func (p *program) oneIn(n int) bool { return p.rng.IntN(n) == 0 }

func oneOf[T any](p *program, options []T) T { return options[p.rng.IntN(len(options))] }

// oneOfLast prefers what is likely to be still open.
func oneOfLast[T any](p *program, options []T) T { return oneOf(p, options[max(0, len(options)-3):]) }

// mishap returns the context for a call. Now and then it has ended, or the driver's next op is set to go wrong.
func (p *program) mishap(op fakedb.Op) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	var fault fakedb.Hook
	switch p.rng.IntN(24) {
	case 0:
		p.see("the context has ended")
		cancel()
	case 1:
		p.see("the driver fails", op)
		fault = fakedb.Fail(errServer)
	case 2:
		p.see("the connection is lost", op)
		fault = fakedb.Fail(driver.ErrBadConn)
	case 3:
		if op != fakedb.Commit && op != fakedb.Rollback && op != fakedb.Next && op != fakedb.RowsClose {
			p.see("the context ends", op)
			fault = func(context.Context, fakedb.Call) error { cancel(); return ctx.Err() }
		}
	}
	if fault != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faultOp, p.fault = op, fault
	}
	return ctx, cancel
}

// usable returns s or what stands in for it. sql.Conn can deadlock if it is used beside its own open transaction.
func (s *scope) usable() *scope {
	if s.tx != nil && !s.tx.ended {
		return s.tx
	}
	return s
}

func (p *program) scope() *scope {
	if p.oneIn(3) {
		return p.scopes[0]
	}
	return oneOfLast(p, p.scopes).usable()
}

func (p *program) args(text string) []any {
	n := strings.Count(text, "?")
	if p.oneIn(6) {
		n = p.rng.IntN(4)
	}
	args := make([]any, n)
	for i := range args {
		if args[i] = oneOf(p, usualArgs); p.oneIn(4) {
			args[i] = oneOf(p, oddArgs)
		}
	}
	// database/sql checks all names before the pool does anything, so with two faults they would name different ones.
	if n > 0 && !strings.Contains(text, "typo") && p.oneIn(30) {
		args[0] = sql.Named("1st", 3)
	}
	return args
}

// programCall is a text on a scope, or a prepared statement, with arguments.
type programCall struct {
	name     string
	scope    *scope
	exec     func(context.Context) (sql.Result, error)
	query    func(context.Context) (*sql.Rows, error)
	queryRow func(context.Context) *sql.Row
}

func (p *program) call() programCall {
	describe := func(args []any) (types []reflect.Type) {
		for _, arg := range args {
			types = append(types, reflect.TypeOf(arg))
		}
		return types
	}
	if len(p.stmts) > 0 && p.oneIn(2) {
		if stmt := oneOfLast(p, p.stmts); stmt.scope.usable() == stmt.scope {
			args := p.args(stmt.text)
			return programCall{
				fmt.Sprint(stmt.name, describe(args)), stmt.scope,
				func(ctx context.Context) (sql.Result, error) { return stmt.ExecContext(ctx, args...) },
				func(ctx context.Context) (*sql.Rows, error) { return stmt.QueryContext(ctx, args...) },
				func(ctx context.Context) *sql.Row { return stmt.QueryRowContext(ctx, args...) },
			}
		}
	}
	s, text := p.scope(), oneOf(p, programTexts)
	args := p.args(text)
	return programCall{
		fmt.Sprint(s.name, " ", text, describe(args)), s,
		func(ctx context.Context) (sql.Result, error) { return s.on.ExecContext(ctx, text, args...) },
		func(ctx context.Context) (*sql.Rows, error) { return s.on.QueryContext(ctx, text, args...) },
		func(ctx context.Context) *sql.Row { return s.on.QueryRowContext(ctx, text, args...) },
	}
}

func (p *program) exec() {
	call := p.call()
	ctx, cancel := p.mishap(fakedb.Exec)
	defer cancel()
	result, err := call.exec(ctx)
	if p.see("Exec "+call.name, err); err == nil {
		affected, err := result.RowsAffected()
		p.see("  RowsAffected", affected, err)
	}
}

func (p *program) queryRow() {
	call := p.call()
	ctx, cancel := p.mishap(oneOf(p, []fakedb.Op{fakedb.Query, fakedb.Next, fakedb.RowsClose}))
	defer cancel()
	var n int
	var s string
	err := call.queryRow(ctx).Scan(&n, &s)
	p.see("QueryRow "+call.name, n, s, err)
}

func (p *program) query() {
	call := p.call()
	ctx, cancel := p.mishap(fakedb.Query)
	result, err := call.query(ctx)
	rows := programRows{result, fmt.Sprint("rows", len(p.rows)), cancel}
	if p.see(rows.name+" = Query "+call.name, err); err != nil {
		return
	}
	p.rows = append(p.rows, rows)
	synctest.Wait() // for the goroutine that watches their context
	for range p.rng.IntN(8) {
		p.read(rows)
	}
	if call.scope.conn != nil || p.oneIn(2) { // open rows would block sql.Conn's Close
		p.see(rows.name+".Close", rows.Close(), rows.Err())
	}
}

func (p *program) readRows() {
	if len(p.rows) > 0 {
		rows := oneOfLast(p, p.rows)
		_, cancel := p.mishap(oneOf(p, []fakedb.Op{fakedb.Next, fakedb.RowsClose}))
		defer cancel()
		for range 4 {
			p.read(rows)
		}
	}
}

func (p *program) read(rows programRows) {
	switch p.rng.IntN(16) {
	case 0:
		synctest.Wait()
		rows.cancel()
		synctest.Wait()
		p.see(rows.name + " is cancelled")
	case 1, 2:
		p.see(rows.name+".NextResultSet", rows.NextResultSet(), rows.Err())
	case 3, 4:
		columns, err := rows.ColumnTypes()
		p.see(rows.name+".ColumnTypes", err)
		for _, c := range columns {
			p.see("  "+c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable()))
		}
	default:
		more := rows.Next()
		names, namesErr := rows.Columns()
		values, dest := make([]any, len(names)), make([]any, len(names))
		for i := range dest {
			dest[i] = &values[i]
		}
		err := rows.Scan(dest...)
		p.see(rows.name+".Next", more, names, namesErr, fmt.Sprintf("%#v", values), err, rows.Err())
	}
}

func (p *program) keepStmt(how, text string, s *scope, stmt *sql.Stmt, err error) {
	name := fmt.Sprint("stmt", len(p.stmts))
	if p.see(name+" = "+s.name+how, err); err == nil {
		p.stmts = append(p.stmts, programStmt{stmt, name, text, s})
	}
}

func (p *program) prepare() {
	s, text := p.scope(), oneOf(p, programTexts)
	ctx, cancel := p.mishap(fakedb.Prepare)
	defer cancel()
	stmt, err := s.on.PrepareContext(ctx, text)
	p.keepStmt(".Prepare "+text, text, s, stmt, err)
}

func (p *program) adoptStmt() {
	s := p.scope()
	if tx, ok := s.on.(*sql.Tx); ok && len(p.stmts) > 0 {
		// A statement of an Acquire belongs to no DB that the caller has, and cannot be moved.
		if stmt := oneOf(p, p.stmts); stmt.scope.conn == s.conn {
			p.keepStmt(".Stmt "+stmt.name, stmt.text, s, tx.Stmt(stmt.Stmt), nil)
		}
	}
}

func (p *program) closeStmt() {
	if len(p.stmts) > 0 {
		stmt := oneOf(p, p.stmts)
		p.see(stmt.name+".Close", stmt.Close())
	}
}

func (p *program) begin() {
	s := p.scope()
	on, ok := s.on.(beginner)
	if !ok {
		return
	}
	opts := oneOf(p, []*sql.TxOptions{nil, nil, nil, {}, {ReadOnly: true}, {Isolation: sql.LevelSerializable}})
	ctx, cancel := p.mishap(fakedb.Begin)
	tx, err := on.BeginTx(ctx, opts)
	begun := &scope{name: fmt.Sprint("tx", len(p.scopes)), on: tx, conn: s.conn, cancel: cancel}
	if p.see(begun.name+" = "+s.name+".BeginTx", opts, err); err == nil {
		if p.scopes = append(p.scopes, begun); s.conn != nil {
			s.tx = begun
		}
	}
}

func (p *program) endTx() {
	s := p.scope()
	tx, ok := s.on.(*sql.Tx)
	if !ok {
		return
	}
	s.ended = true
	switch op := oneOf(p, []fakedb.Op{fakedb.Commit, fakedb.Rollback, ""}); op {
	case "":
		s.cancel()
		synctest.Wait()
		p.see(s.name+" is cancelled", tx.Commit())
		// With such a driver database/sql now closes the Conn. The pool lets it go on if the rollback worked.
		if s.conn != nil && (p.opts.NoReset || p.opts.NoValidator) && s.conn.usable() == s.conn {
			p.see(s.conn.name+".Close", s.conn.close())
		}
	default:
		_, cancel := p.mishap(op)
		defer cancel()
		p.see(s.name+" ends", op, map[fakedb.Op]func() error{fakedb.Commit: tx.Commit, fakedb.Rollback: tx.Rollback}[op]())
	}
}

func (p *program) hold() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if p.oneIn(10) {
		cancel()
	}
	conn, closeConn, err := p.connect(ctx)
	s := &scope{name: fmt.Sprint("conn", len(p.scopes)), on: conn, close: closeConn}
	if p.see(s.name+" = db.Conn", err); err == nil {
		s.conn = s
		p.scopes = append(p.scopes, s)
	}
}

func (p *program) letGo() {
	if s := p.scope(); s.close != nil {
		p.see(s.name+".Close", s.close())
	}
}

func (p *program) ping() {
	s := p.scope()
	if on, ok := s.on.(interface{ PingContext(context.Context) error }); ok {
		ctx, cancel := p.mishap(fakedb.Ping)
		defer cancel()
		p.see(s.name+".Ping", on.PingContext(ctx))
	}
}

func (p *program) raw() {
	s := p.scope()
	if conn, ok := s.on.(programConn); ok {
		verdict, reached := oneOf(p, []error{nil, nil, errServer, driver.ErrBadConn}), false
		err := conn.Raw(func(raw any) error {
			reached = fakedb.Of(sqlpool.DriverConn(raw)) != nil
			return verdict
		})
		p.see(s.name+".Raw", reached, err)
	}
}
