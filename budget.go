package sqlpool

import (
	"context"
	"database/sql/driver"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

const (
	// statementCountLife is how long a count of the server's statements is good for, and so how often one is taken at most.
	statementCountLife = time.Second

	// budgetShare leaves most of the room on the server to the other pools that have just seen the same count.
	budgetShare = 4

	// The server does not acknowledge a statement's Close, so a Prepare that waits for room can only try again.
	firstShedPause = time.Millisecond
	lastShedPause  = 128 * time.Millisecond
)

// statementBudget keeps the cache within the server's limit on prepared statements, which all its clients share.
// The cache grows only while the whole server is under half of that limit.
type statementBudget struct {
	allowance atomic.Int64 // statements that may be added before the next count
	countAt   atomic.Int64 // on the pool's clock, when the next count is due
}

// claimCount reports whether a count is due. Whoever is told so must see to it.
func (b *statementBudget) claimCount(now time.Duration) bool {
	due := b.countAt.Load()
	return int64(now) >= due && b.countAt.CompareAndSwap(due, int64(now+statementCountLife))
}

// mayKeepAnother spends from the allowance, and has the server's statements counted again if it is time.
func (h *handle) mayKeepAnother(ctx context.Context, cl *call) (bool, error) {
	p, c := h.pool, h.conn
	b := &p.cache.budget
	switch {
	case !b.claimCount(p.now()):
	case h.isLeased(cl):
		c.wantsSurvey = true
		return b.allowance.Swap(0) > 0, nil // an old count is good for one, or a quiet program would never cache
	default:
		// Before the call, because the next one on the DB may ask about it, as ROW_COUNT() does.
		recount := func(ctx context.Context) error { return p.resurvey(ctx, c) }
		if err := timedErr(ctx, h, dialect.BlocksAnywhere, recount); err != nil {
			return false, err
		}
	}
	return b.allowance.Add(-1) >= 0, nil
}

// countStatements renews the allowance.
func (p *Pool) countStatements(ctx context.Context, c *poolConn, server *dialect.Server) error {
	count, known, err := p.dialect.Reuse.Count(ctx, c.raw)
	if err != nil {
		return err
	}
	if !known {
		p.log.warnOnce("the server does not tell how many statements are prepared on it, so none are cached")
		count = server.MaxStatements / 2
	}
	room := server.MaxStatements/2 - count
	p.cache.budget.allowance.Store(int64((room + budgetShare - 1) / budgetShare))
	if count > server.MaxStatements/4*3 && p.cache.held.Load() > 0 {
		p.shedStatements(false)
	}
	return nil
}

// shedStatements has every connection close the statements that the pool keeps on it, as soon as it is free.
// It reports whether there were any. Unless it is urgent, one that carries state does so after its next loan,
// since it could lose its turn meanwhile.
func (p *Pool) shedStatements(urgent bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.statements.latest) == 0 && (p.cache == nil || p.cache.held.Load() == 0) {
		return false
	}
	p.sheds.Add(1)
	for _, c := range slices.Clone(p.freeConn) {
		if urgent || !c.kept.some {
			p.resetLocked(c, nil)
		}
	}
	return true
}

// prepareAfterShedding follows a Prepare that the server refused for want of room, which the pool may be taking up.
func (h *handle) prepareAfterShedding(ctx context.Context, query string, refusal error) (driver.Stmt, error) {
	p, c := h.pool, h.conn
	if p.cache != nil {
		p.cache.budget.allowance.Store(0)
	}
	if !p.shedStatements(true) && p.now() > time.Duration(p.shedAt.Load())+lastShedPause {
		return nil, refusal
	}
	p.shedAt.Store(int64(p.now()))
	p.log.warn("the server has reached its limit on prepared statements; closing those that the pool keeps")
	// A server that has just answered has no rows in flight, so even the statements of this loan can go.
	p.evictAll(c)
	p.dropSharedWhere(c, func(*keptStatement) bool { return true })
	doomed := c.stmts.doomed
	c.stmts.doomed = nil
	for _, stmt := range doomed {
		_ = h.closeNow(stmt) // if the connection is dead, the Prepare says so
	}
	start := p.now()
	giveUpAt := start + 2*lastShedPause
	for pause := firstShedPause; c.stuck == nil; pause = min(2*pause, lastShedPause) {
		if p.cache != nil && p.cache.held.Load() > 0 { // their borrowers have yet to finish
			giveUpAt = max(giveUpAt, min(p.now()+2*lastShedPause, start+p.closeTimeout()))
		}
		stmt, err := h.prepareOnce(ctx, query)
		if p.now()+pause > giveUpAt || p.dialect.Classify(err) != dialect.TooManyStatements {
			return stmt, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, driver.ErrBadConn
}
