package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/chain"
	"github.com/sqlpool/sqlpool/internal/dialect"
)

// Pool owns a set of database connections and lends them out, through [Pool.DB] or [Pool.Acquire].
// It is safe for concurrent use.
type Pool struct {
	// These do not change once the pool has started.
	cfg         Config // with defaults filled in
	dialect     *dialect.Dialect
	driver      dialect.Driver
	cache       *statementCache  // nil if it is off
	connector   driver.Connector // nil with Wrap
	wrapped     *wrappedDB       // nil without Wrap
	db          *sql.DB          // nil with Register, whose DB belongs to database/sql
	leaseDB     *sql.DB          // makes the sql.Conn inside each Conn
	log         warner
	startedAt   time.Time
	running     context.Context // ends when the pool begins to close
	stop        context.CancelFunc
	killing     context.Context // ends when it has closed: a statement abandoned at shutdown is killed like any other
	stopKilling context.CancelFunc
	healthWake  chan struct{}

	dbLimit         atomic.Int64                // the limit last seen on db; see followDB
	observers       atomic.Pointer[[]*Observer] // replaced under mu, never changed
	spentTries      atomic.Int32                // by kept handles, and not yet given back; see retried
	checkQueryWorks atomic.Bool
	returns         returnEvidence
	sheds           atomic.Uint64 // how often all kept statements were ordered closed
	loginLimit      atomic.Int64  // the account's limit, as the newest connection was told it
	shedAt          atomic.Int64  // when a refused Prepare last did so

	// mu guards the rest. database/sql may hold its own locks when it calls us, so they come first:
	// under mu, nothing calls database/sql, a driver or the user's code.
	mu          sync.Mutex
	limits      limits
	freeConn    []*poolConn           // the idle connections, the most recently used last
	busy        chain.Chain[poolConn] // the lent connections, the longest held first
	numChecking int                   // connections being pinged or cleaned
	numExpected int                   // those of numChecking that should be back soon
	numOpen     int                   // slots taken: idle, busy, checking, and dead but not yet closed
	suspicions  uint64                // how often all connections have come under suspicion
	pingEvery   time.Duration         // the least of any connection's
	waiters     waitQueue
	holds       holdTimes
	opener      opener
	resetter    resetter
	failover    failover
	steering    steering
	shareReadAt time.Duration // when the server last told its limit
	timings     timings
	statements  statementRegistry
	life        lifecycle
	counters    Stats

	reportedAcquires int64
}

// newPool returns a pool that has no source of connections yet and does nothing until started.
func newPool(drv driver.Driver, cfg Config) (*Pool, error) {
	if err := cfg.validate(drv); err != nil {
		return nil, err
	}
	traits := dialect.Identify(drv, dialects[cfg.Dialect])
	d := traits.Dialect
	if cfg.TransactionPooling {
		d = d.BehindTransactionPooler()
	}
	p := &Pool{
		cfg:        cfg.withDefaults(),
		dialect:    d,
		driver:     traits,
		log:        warner{logger: cfg.Logger, name: cfg.Name},
		startedAt:  time.Now(),
		healthWake: make(chan struct{}, 1),
		limits:     newLimits(&cfg, d),
		opener:     opener{wake: make(chan struct{}, 1), window: baseDialWindow},
		resetter:   resetter{wake: make(chan struct{}, 1)},
	}
	p.running, p.stop = context.WithCancel(context.Background())
	p.killing, p.stopKilling = context.WithCancel(context.Background())
	p.pingEvery = p.cfg.CheckInterval
	p.shedAt.Store(int64(-never))
	if d.Reuse != nil && p.cfg.StatementCache > 0 {
		p.cache = &statementCache{size: p.cfg.StatementCache}
	}
	return p, nil
}

func (p *Pool) start() {
	p.leaseDB = sql.OpenDB(leaseConnector{})
	if p.cfg.Autoscale {
		p.startAutoscale()
	}
	go p.runOpener()
	go p.runResetter()
	go p.runHealth()
}

// now is the pool's clock: monotonic, and cheaper to read and compare than a time.Time.
func (p *Pool) now() time.Duration { return time.Since(p.startedAt) }

// liveLocked counts the connections that can still serve.
func (p *Pool) liveLocked() int { return len(p.freeConn) + p.busy.Len() + p.numChecking }

// DB returns the pool as an ordinary [sql.DB], the same one on every call. Closing it closes the pool.
// Set limits on the pool, not on the DB, and read [Pool.Stats] in place of the DB's.
func (p *Pool) DB() *sql.DB { return p.db }

// Acquire borrows a connection, waiting if it must until ctx ends or [Config.AcquireTimeout] passes.
// ctx governs only that wait. The caller must call [Conn.Release] or [Conn.Discard].
func (p *Pool) Acquire(ctx context.Context) (*Conn, error) {
	c, err := p.borrow(ctx)
	if err != nil {
		return nil, err
	}
	if c.trail != nil {
		c.trail.begin(c.loans, callsite.Borrower(0, 2))
	}
	return c.newConn(), nil
}

// Do calls f with a borrowed connection and returns f's error. It releases the connection when f returns or panics.
func (p *Pool) Do(ctx context.Context, f func(*Conn) error) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return f(conn)
}

// borrow returns a connection that has passed the driver's own reset.
func (p *Pool) borrow(ctx context.Context) (*poolConn, error) {
	deadline, _ := ctx.Deadline()
	start := p.now()
	for now := start; ; now = p.now() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p.mu.Lock()
		c := p.lendIdleLocked(now)
		if c != nil {
			p.mu.Unlock()
			p.observe(waitSample, 0)
		} else {
			w, err := p.enqueueLocked(ctx, deadline, start, now)
			p.mu.Unlock()
			if err != nil {
				return nil, err
			}
			if c, err = p.await(ctx, w); err != nil {
				return nil, err
			}
		}
		if p.passesDriverReset(ctx, c) {
			return c, nil
		}
	}
}

// tryBorrow is borrow for a caller that must not wait. It returns nil if no connection is ready.
func (p *Pool) tryBorrow(ctx context.Context) *poolConn {
	now := p.now()
	p.mu.Lock()
	c := p.lendIdleLocked(now)
	p.mu.Unlock()
	if c == nil {
		return nil
	}
	if p.observe(waitSample, 0); !p.passesDriverReset(ctx, c) {
		return nil
	}
	return c
}

// lendIdleLocked lends the most recently used idle connection, unless there is none or it needs a ping first.
func (p *Pool) lendIdleLocked(now time.Duration) *poolConn {
	c := p.nextIdleLocked(now)
	if c == nil || p.needsCheck(c, now) {
		return nil
	}
	p.lendLocked(c, now)
	p.timings.wait.add(0)
	if len(p.freeConn) < p.cfg.MinIdle {
		p.wakeOpenerLocked()
	}
	return c
}

// nextIdleLocked returns the most recently used idle connection that is not too old, or nil.
func (p *Pool) nextIdleLocked(now time.Duration) *poolConn {
	for len(p.freeConn) > 0 && !p.steering.suspended {
		c := p.freeConn[len(p.freeConn)-1]
		if !p.expiredLocked(c, now) {
			return c
		}
		p.retireLocked(c, closedMaxLifetime)
	}
	return nil
}

func (p *Pool) lendLocked(c *poolConn, now time.Duration) {
	p.moveLocked(c, stateBusy)
	c.lentAt, c.dueAt = now, never
	c.loans++
	p.counters.Acquires++
}

// supplyLocked finds a connection for each waiter that none is on its way to: an idle one if it can, else a dial.
func (p *Pool) supplyLocked(now time.Duration) {
	for p.waiters.len() > p.numExpected {
		c := p.nextIdleLocked(now)
		if c == nil {
			break
		}
		if p.needsCheck(c, now) {
			p.checkLocked(c)
		} else {
			p.lendToWaiterLocked(c, now).hand(c)
		}
	}
	p.wakeOpenerLocked()
}

// release takes back a lent connection and reports whether it went idle.
func (p *Pool) release(c *poolConn) (idle bool) {
	if !c.valid() {
		p.discard(c, c.causeOfDeath())
		return false
	}
	dirty := c.dirty()
	mayFailOver := c.refusedWrite // then the borrower waits to learn, or its next write would meet the same server
	now := p.loanEnding(c)
	p.mu.Lock()
	p.endLoanLocked(c, now)
	if p.cfg.Autoscale && c.isOutwaited(now) {
		p.holds.outwaited++
	}
	var reset <-chan struct{}
	var next *waiter
	if dirty || c.hasChoresLocked() {
		reset = p.resetLocked(c, nil)
	} else {
		next = p.placeLocked(c, now)
		idle = c.state == stateIdle
	}
	inOrder := reset != nil && (c.keepsItsTurnLocked() || mayFailOver)
	p.mu.Unlock()
	next.hand(c) // waking a goroutine can take a system call, which others should not have to wait for
	if inOrder {
		<-reset
	}
	return idle || inOrder
}

// discard takes back a lent connection and closes it.
func (p *Pool) discard(c *poolConn, reason closeReason) {
	now := p.loanEnding(c)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endLoanLocked(c, now)
	p.retireAfterLocked(c, reason, c.stuck)
}

// loanEnding returns the time, and comes before endLoanLocked and its lock.
func (p *Pool) loanEnding(c *poolConn) time.Duration {
	now := p.now()
	p.observe(holdSample, now-c.lentAt)
	return now
}

func (p *Pool) endLoanLocked(c *poolConn, now time.Duration) {
	held := max(now-c.lentAt, 0)
	p.holds.record(held, now)
	p.timings.hold.add(held)
	c.usedAt, c.provenAt = now, now
}

// offerLocked decides what becomes of a sound connection that nobody is using.
func (p *Pool) offerLocked(c *poolConn, now time.Duration) { p.placeLocked(c, now).hand(c) }

// placeLocked is offerLocked, except that it returns the waiter, if any, to whom c must still be handed.
func (p *Pool) placeLocked(c *poolConn, now time.Duration) *waiter {
	switch reason := p.unwantedLocked(c, now); {
	case reason != stillWanted:
		p.retireLocked(c, reason)
	case c.hasChoresLocked():
		p.resetLocked(c, nil)
	case c.clearedOf != p.suspicions:
		p.checkLocked(c)
	case p.waiters.len() > 0 && !p.steering.suspended:
		return p.lendToWaiterLocked(c, now)
	case len(p.freeConn) >= p.limits.idleCap() && !c.guardsState():
		p.retireLocked(c, closedSurplus)
	default:
		p.moveLocked(c, stateIdle)
	}
	return nil
}

// unwantedLocked returns the reason, if any, why a sound connection must not be lent again.
func (p *Pool) unwantedLocked(c *poolConn, now time.Duration) closeReason {
	if p.life.closing {
		return closedWithPool
	}
	switch reason := p.outdatedLocked(c); {
	case reason != stillWanted:
		return reason
	case c.guardsState():
	case p.expiredLocked(c, now):
		return closedMaxLifetime
	case p.liveLocked() > p.limits.limit, p.wrapped.takeDemandLocked():
		return closedSurplus
	}
	return stillWanted
}

// wake rouses the goroutine behind ch, which has room for one signal, unless one is already pending.
func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
