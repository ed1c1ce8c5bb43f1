package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

var (
	stressSeed   = flag.Uint64("stress.seed", 0, "seed of TestStress's first round; 0 draws one")
	stressRounds = flag.Int("stress.rounds", 16, "rounds of TestStress, each with the next seed")
)

const (
	stressCap     = 6 // no limit is ever set above it
	stressWorkers = 12
	stressRound   = 150 * ms
	stressHang    = 20 * time.Second // far beyond any honest wait, even on a loaded machine
)

// TestStress mixes every call with cancels, dying connections, resizes and Close, on real goroutines.
// A seed fixes a round's set-up and each worker's choices; the interleaving is the scheduler's.
func TestStress(t *testing.T) {
	first := *stressSeed
	if first == 0 {
		first = rand.Uint64N(1 << 32)
	}
	t.Logf("repeat with -stress.seed=%d", first)
	for seed := first; seed < first+uint64(*stressRounds) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { stressOnce(t, seed) })
	}
}

// storm is one round.
type storm struct {
	t       *testing.T
	fake    *fakedb.DB
	pool    *sqlpool.Pool
	db      *sql.DB
	wrapped *sql.DB // the same as db without Wrap
	shared  *sql.Stmt
	owners  sync.Map // the ids of the connections that are held
	served  atomic.Int64
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func stressOnce(t *testing.T, seed uint64) {
	goroutines := runtime.NumGoroutine()
	rng := rand.New(rand.NewPCG(seed, 0))
	s := newStorm(t, rng)
	s.injectFaults(rand.New(rand.NewPCG(seed, 1)))

	var over atomic.Bool
	var workers sync.WaitGroup
	for i := range uint64(stressWorkers) {
		workers.Go(func() {
			for rng := rand.New(rand.NewPCG(seed, 2+i)); !over.Load(); runtime.Gosched() {
				s.step(rng)
			}
		})
	}
	closeUnderLoad, closePool := rng.IntN(2) == 0, closers[pick(rng, "Close", "DB.Close", "Shutdown")]
	finished := startWatched(func() {
		for time.Sleep(stressRound); s.served.Load() == 0; {
			time.Sleep(ms)
		}
		if !closeUnderLoad {
			over.Store(true)
			workers.Wait()
			for s.pool.Stats().InUse+s.pool.Stats().Waiting > 0 { // a cancelled Tx ends on a goroutine of its own
				time.Sleep(ms)
			}
		}
		_ = closePool(s.pool) // it reports the injected faults
		over.Store(true)
		workers.Wait()
		s.wrapped.Close()
		for s.fake.Counts().Live > 0 || runtime.NumGoroutine() > goroutines+1 {
			time.Sleep(ms)
		}
	})
	select {
	case <-finished:
	case <-time.After(stressHang):
		over.Store(true)
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		t.Fatalf("a call hangs, or a connection or goroutine is left: %v\n%+v\n%s", s.fake.Verify(), s.pool.Stats(), &stacks)
	}
	require.NoError(t, s.fake.Verify())
	require.LessOrEqual(t, s.fake.Counts().Peak, stressCap)
	require.Zero(t, s.pool.Stats().OpenConnections)
}

func startWatched(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() { f(); close(done) }()
	return done
}

func newStorm(t *testing.T, rng *rand.Rand) *storm {
	opts := pick(rng, fakedb.Options{}, fakedb.LikeMySQL(), fakedb.LikeMySQL(), fakedb.Oldest(), fakedb.Options{NoValidator: true, CancelKills: true})
	cfg := sqlpool.Config{
		MaxOpen: 2 + rng.IntN(stressCap-1), MinIdle: rng.IntN(3), MaxWaiters: pick(rng, 0, 0, 4),
		AcquireTimeout: pick(rng, off, off, 5*ms), CheckAfter: pick(rng, 0, ms/10), CheckInterval: pick(rng, 0, ms),
		// A driver that overstays these loses its slot, and the cap with it.
		CheckTimeout: time.Minute, DialTimeout: time.Minute,
		Dialect: pick(rng, sqlpool.DialectGeneric, sqlpool.DialectMySQL, sqlpool.DialectPostgres),
		InitSQL: pick(rng, nil, []string{write}), Logger: slog.New(slog.DiscardHandler),
	}
	wrap, limitDB := rng.IntN(4) == 0, rng.IntN(4) == 0
	t.Logf("wrap %v, limit on the DB %v\n%+v\n%+v", wrap, limitDB, opts, cfg)

	s := &storm{t: t, fake: fakedb.New(opts)}
	s.fake.Answer(list, fakedb.Column("n", int64(1), int64(2), int64(3)))
	var err error
	if wrap {
		s.wrapped = sql.OpenDB(s.fake)
		s.wrapped.SetMaxOpenConns(stressCap)
		s.pool, err = sqlpool.Wrap(s.wrapped, cfg)
	} else if s.pool, err = sqlpool.New(s.fake, cfg); err == nil {
		s.wrapped = s.pool.DB()
	}
	require.NoError(t, err)
	s.db = s.pool.DB()
	if limitDB {
		s.db.SetMaxOpenConns(cfg.MaxOpen) // before the load, under which database/sql itself can panic on it
	}
	for s.shared == nil { // a short AcquireTimeout may beat the first dial
		if s.shared, err = s.db.Prepare(write); err != nil {
			require.ErrorIs(t, err, sqlpool.ErrAcquireTimeout)
		}
	}
	return s
}

func (s *storm) injectFaults(rng *rand.Rand) {
	var mu sync.Mutex
	hook := func(ctx context.Context, call fakedb.Call) error {
		mu.Lock()
		roll := rng.IntN(200)
		mu.Unlock()
		switch {
		case roll == 0:
			return driver.ErrBadConn
		case roll == 1 && call.Op != fakedb.Rollback: // database/sql itself would keep the open transaction
			return errServer
		case roll == 2 && call.Conn != nil:
			call.Conn.Kill()
		case roll < 12:
			return fakedb.Delay(ms/5)(ctx, call)
		case roll < 60:
			runtime.Gosched()
		}
		return nil
	}
	for _, op := range []fakedb.Op{
		fakedb.Connect, fakedb.Ping, fakedb.Reset, fakedb.Exec, fakedb.Query, fakedb.Prepare, fakedb.StmtClose,
		fakedb.Next, fakedb.RowsClose, fakedb.Begin, fakedb.Commit, fakedb.Rollback, fakedb.Close,
	} {
		s.fake.On(op, hook)
	}
}

// step makes one random use of the pool. Most errors are expected, so only the invariants are checked.
func (s *storm) step(rng *rand.Rand) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch delay := time.Duration(rng.Int64N(int64(2 * ms))); rng.IntN(4) {
	case 0:
		defer time.AfterFunc(delay, cancel).Stop()
	case 1:
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, delay)
		defer stop()
	}
	switch rng.IntN(12) {
	case 0, 1, 2:
		s.statements(ctx, rng, pick(rng, s.db, s.db, s.wrapped))
	case 3:
		_ = errOf(s.shared.ExecContext(ctx, 1))
		_ = s.db.PingContext(ctx)
	case 4, 5:
		s.transaction(ctx, rng, s.db)
	case 6:
		// Not on the wrapped DB: database/sql itself closes a Conn's statement after its bad connection.
		if conn, err := s.db.Conn(ctx); err == nil {
			s.lease(ctx, rng, conn)
			conn.Close()
		}
	case 7:
		_ = s.pool.Do(ctx, func(conn *sqlpool.Conn) error { s.lease(ctx, rng, conn); return nil })
	case 8, 9, 10:
		if conn, err := s.pool.Acquire(ctx); err == nil {
			s.abandon(ctx, rng, conn)
		}
	default:
		s.steer(ctx, rng)
	}
}

// statements runs a statement in one of the ways there are, and checks what comes back.
func (s *storm) statements(ctx context.Context, rng *rand.Rand, on runner) {
	args := pick(rng, nil, []any{1})
	switch rng.IntN(4) {
	case 0:
		if result, err := on.ExecContext(ctx, write, args...); err == nil {
			runtime.Gosched()
			_ = errOf(result.RowsAffected())
			s.served.Add(1)
		}
	case 1:
		if err := on.QueryRowContext(ctx, list, args...).Scan(new(int)); errors.Is(err, sql.ErrNoRows) {
			s.t.Error("a row went missing")
		}
	case 2:
		s.read(on.QueryContext(ctx, list, args...))
	default:
		if stmt, err := on.PrepareContext(ctx, list); err == nil {
			s.read(stmt.QueryContext(ctx, args...))
			stmt.Close()
		}
	}
}

func (s *storm) read(rows *sql.Rows, err error) {
	if err != nil {
		return
	}
	defer rows.Close()
	n := 0
	for rows.Next() {
		n++
	}
	if rows.Err() == nil && n != 3 {
		s.t.Errorf("%d of 3 rows passed for all", n)
	}
}

func (s *storm) transaction(ctx context.Context, rng *rand.Rand, on beginner) {
	tx, err := on.BeginTx(ctx, nil)
	if err != nil {
		return
	}
	s.statements(ctx, rng, tx)
	if on == beginner(s.db) {
		_ = errOf(tx.StmtContext(ctx, s.shared).ExecContext(ctx))
	}
	_ = pick(rng, tx.Commit, tx.Rollback)()
}

// heldConn is either kind of Conn.
type heldConn interface {
	runner
	beginner
	Raw(func(any) error) error
}

// lease checks that conn is clean and nobody else's, and uses it.
func (s *storm) lease(ctx context.Context, rng *rand.Rand, conn heldConn) {
	outcome := pick(rng, nil, nil, nil, nil, nil, nil, nil, driver.ErrBadConn)
	_ = conn.Raw(func(raw any) error {
		c := fakedb.Of(sqlpool.DriverConn(raw))
		if c == nil {
			return nil // a handle that binds late found no connection
		}
		if _, taken := s.owners.LoadOrStore(c.ID(), true); taken || c.Closed() {
			s.t.Errorf("connection %d was lent twice, or closed", c.ID())
		}
		runtime.Gosched()
		s.owners.Delete(c.ID())
		return outcome
	})
	s.statements(ctx, rng, conn)
	if rng.IntN(2) == 0 {
		s.transaction(ctx, rng, conn)
	}
}

// abandon ends a lease with something left open or running.
func (s *storm) abandon(ctx context.Context, rng *rand.Rand, conn *sqlpool.Conn) {
	var racing sync.WaitGroup
	defer racing.Wait()
	switch rng.IntN(8) {
	case 0:
		_ = errOf(conn.BeginTx(ctx, nil))
	case 1:
		defer s.read(conn.QueryContext(ctx, list))
	case 2:
		conn.QueryRowContext(ctx, list)
	case 3:
		if stmt, err := conn.PrepareContext(ctx, list); err == nil {
			defer s.read(stmt.QueryContext(ctx))
		}
	case 4:
		racing.Go(func() { _ = errOf(conn.ExecContext(ctx, write, 1)) })
		runtime.Gosched()
	case 5:
		racing.Go(conn.Release)
	}
	pick(rng, conn.Release, conn.Release, conn.Release, conn.Discard)()
}

func (s *storm) steer(ctx context.Context, rng *rand.Rand) {
	switch rng.IntN(12) {
	case 0:
		s.pool.SetMaxOpenConns(1 + rng.IntN(stressCap))
	case 1:
		s.pool.SetMaxIdleConns(rng.IntN(stressCap + 1))
	case 2:
		s.pool.SetConnMaxLifetime(pick(rng, 0, 0, 5*ms))
	case 3:
		s.pool.SetConnMaxIdleTime(pick(rng, 0, ms))
	case 4:
		ctx, cancel := context.WithTimeout(ctx, ms)
		defer cancel()
		_ = s.pool.Warm(ctx)
	}
	if st := s.pool.Stats(); st.OpenConnections != st.Idle+st.InUse+st.Checking || st.OpenConnections+st.Dialing > stressCap {
		s.t.Errorf("the counts do not add up: %+v", st)
	}
}
