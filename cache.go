package sqlpool

import (
	"cmp"
	"context"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/sqlscan"
	"github.com/sqlpool/sqlpool/internal/stmtcache"
)

// statementCache is the pool-wide part of the automatic statement cache, which keeps the statements that a driver
// would otherwise prepare, run and close for each call with arguments. The statements are in connStatements.
type statementCache struct {
	size      int // on one connection
	sightings stmtcache.Sightings
	budget    statementBudget

	inUse         atomic.Bool   // it has admitted a statement
	schemaChanges atomic.Uint64 // sent through the pool

	held                    atomic.Int64 // on all connections
	hits, misses, evictions atomic.Int64
}

// cachedStatement is a driver statement for one text and one shape of arguments.
type cachedStatement struct {
	stmt      driver.Stmt
	key       string
	schema    uint64 // the cache's schemaChanges when it was prepared
	expiresAt time.Duration
	lastLoan  uint64 // in which it was used
	rowsLoan  uint64 // the last loan in which it ran a query, whose rows may be open until that ends
}

// cacheKey returns the key of cl, which is valid until the next call, or nil if cl must not use the cache.
func (h *handle) cacheKey(cl *call) []byte {
	c := h.conn
	if h.pool.cache == nil || !c.server.Known || c.session.Altered() {
		return nil
	}
	key, ok := h.pool.dialect.Reuse.AppendKey(c.stmts.keyBuffer[:0], cl.query, cl.args, &c.server)
	if c.stmts.keyBuffer = key; !ok {
		return nil
	}
	return key
}

// findCached points cl at a cached statement, if there is one for it.
func (h *handle) findCached(cl *call) bool {
	if h.conn.stmts.cached.Len() == 0 {
		return false
	}
	key := h.cacheKey(cl)
	if key == nil {
		return false
	}
	cached := h.conn.stmts.cached.GetBytes(key)
	if cached == nil {
		return false
	}
	if cached.schema != h.pool.cache.schemaChanges.Load() || h.hasExpired(cached) {
		h.evictStale(cached)
		return false
	}
	h.pool.cache.hits.Add(1)
	h.useCached(cl, cached)
	return true
}

// hasExpired reads the clock only for a statement that this loan has used before, as a long lease would.
func (h *handle) hasExpired(cached *cachedStatement) bool {
	now := h.conn.lentAt
	if cached.lastLoan == h.conn.loans {
		now = h.pool.now()
	}
	return now > cached.expiresAt
}

func (h *handle) evictStale(cached *cachedStatement) {
	if c := h.conn; cached.rowsLoan == c.loans {
		h.pool.uncache(c, cached)
		h.pool.cache.evictions.Add(1)
		c.stmts.doom(cached.stmt)
		return
	}
	_ = h.evictNow(cached) // if the connection is dead, the call says so
}

// noteSchemaChange follows a statement that did not come from the cache. After DDL the server would prepare the cached
// ones again by itself, but not quite as it prepares fresh ones.
func (h *handle) noteSchemaChange(cl *call) {
	cache := h.pool.cache
	if cache == nil || !cache.inUse.Load() {
		return
	}
	// A temporary table is the session's own affair, and would otherwise empty the cache for each request that makes one.
	temporary := cl.effects != nil && !cl.effects.Batch && cl.effects.Touches&sqlscan.TempTable != 0
	if !temporary && h.pool.dialect.Reuse.Outdates(cl.query) {
		cache.schemaChanges.Add(1)
	}
}

func (h *handle) useCached(cl *call, cached *cachedStatement) {
	cl.stmt, cl.cached, cached.lastLoan = cached.stmt, cached, h.conn.loans
	if cl.wantsRows {
		cached.rowsLoan = h.conn.loans
	}
}

// admit follows the driver's ErrSkip. It points cl at a statement that it has prepared and cached,
// or returns ErrSkip to leave the preparing to database/sql.
func (h *handle) admit(ctx context.Context, cl *call) error {
	cache, c := h.pool.cache, h.conn
	if cache == nil || len(cl.args) == 0 {
		return driver.ErrSkip
	}
	cache.misses.Add(1)
	key := h.cacheKey(cl)
	if key == nil || cl.effects != nil || len(c.stmts.doomed) > 0 || !cache.sightings.Repeats(cl.query) {
		return driver.ErrSkip
	}
	if !h.pool.dialect.Reuse.Allows(cl.query, &c.server) {
		cache.sightings.Refuse(cl.query)
		return driver.ErrSkip
	}
	var hasRoom bool
	var err error
	if c.stmts.cached.Len() < cache.size {
		if hasRoom, err = h.mayKeepAnother(ctx, cl); err != nil {
			return err
		}
	}
	if !hasRoom {
		if c.stmts.cached.Len() == 0 {
			return driver.ErrSkip
		}
		victim := c.stmts.cached.Oldest()
		if victim.rowsLoan == c.loans {
			return driver.ErrSkip
		}
		if err := h.evictNow(victim); err != nil {
			return err
		}
	}

	cache.inUse.Store(true) // first, or DDL that ends during the Prepare would find nothing to outdate
	cached := &cachedStatement{
		key: string(key), schema: cache.schemaChanges.Load(),
		expiresAt: h.pool.now() + duration(h.pool.dialect.Reuse.MaxAge(&c.server), never),
	}
	if cached.stmt, err = h.prepare(ctx, cl.query); err != nil {
		return err
	}
	c.stmts.cached.Put(cached.key, cached)
	cache.held.Add(1)
	h.useCached(cl, cached)
	if inputs := cached.stmt.NumInput(); inputs >= 0 && inputs != len(cl.args) {
		return cmp.Or(h.evictNow(cached), driver.ErrSkip) // database/sql has the words for this
	}
	return nil
}

// evictNow closes a cached statement that has no rows open, on the borrower's time.
func (h *handle) evictNow(cached *cachedStatement) error {
	h.pool.uncache(h.conn, cached)
	h.pool.cache.evictions.Add(1)
	if err := h.closeNow(cached.stmt); err != nil && !h.conn.valid() {
		h.sawBadConn = true
		return driver.ErrBadConn // the caller's statement has not been sent
	}
	return nil
}

func (p *Pool) uncache(c *poolConn, cached *cachedStatement) {
	c.stmts.cached.Remove(cached.key)
	p.cache.held.Add(-1)
}

// flushCache dooms a connection's cached statements, and returns how many there were.
func (p *Pool) flushCache(c *poolConn) (flushed int64) {
	for cached := range c.stmts.cached.All() {
		p.uncache(c, cached)
		c.stmts.doom(cached.stmt)
		flushed++
	}
	return flushed
}

// evictAll is flushCache for a connection that stays in use.
func (p *Pool) evictAll(c *poolConn) {
	if c.stmts.cached.Len() > 0 {
		p.cache.evictions.Add(p.flushCache(c))
	}
}
