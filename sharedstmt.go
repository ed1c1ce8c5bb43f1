package sqlpool

import (
	"context"
	"database/sql/driver"
	"strconv"
	"sync/atomic"
)

// maxSharedStatements bounds the DB's statements on one connection. A bound is needed because a Stmt's Close
// reaches the pool only through a handle that still exists.
const maxSharedStatements = 256

// sharedStatement stands for one Prepare on the DB, across all connections.
type sharedStatement struct {
	query  string
	key    string // in a connection's LRU
	serial uint64 // a driver statement made for this serial or a later one is as fresh as the owner expects
	closed atomic.Bool

	holders map[*poolConn]struct{} // guarded by the pool's mutex
}

// statementRegistry knows the latest Prepare of each text that some connection holds.
type statementRegistry struct {
	latest map[string]*sharedStatement
	serial uint64
}

type keptStatement struct {
	stmt     driver.Stmt
	owner    *sharedStatement
	lastLoan uint64 // in which it was used
	frozen   bool   // prepared under a borrower's database or settings, which it would keep after they are restored
}

// shareStatement returns the record for query. A new owner gets a new one: the schema may have changed since the
// last was prepared, and with database/sql every Prepare reaches the server.
func (p *Pool) shareStatement(query string, newOwner bool) *sharedStatement {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.statements
	if s := r.latest[query]; s != nil && !newOwner {
		return s
	}
	r.serial++
	s := &sharedStatement{query: query, key: query, serial: r.serial, holders: make(map[*poolConn]struct{})}
	if p.dialect.Scripted {
		s.key += strconv.FormatUint(s.serial, 10) // a mock tells apart two statements of one text
	}
	return s
}

// sharedOnConn returns the driver statement for s on the handle's connection, and prepares it if need be.
func (h *handle) sharedOnConn(ctx context.Context, s *sharedStatement) (driver.Stmt, error) {
	p, c := h.pool, h.conn
	kept := c.stmts.shared.Get(s.key)
	if kept != nil && kept.owner.serial >= s.serial {
		kept.lastLoan = c.loans
		return kept.stmt, nil
	}
	if kept == nil && c.stmts.shared.Len() >= maxSharedStatements {
		kept = c.stmts.shared.Oldest()
	}
	if kept != nil {
		p.forgetStatement(c, kept)
		// Before the Prepare if it can be, because a driver may answer that from the statement it still has.
		if kept.lastLoan == c.loans {
			c.stmts.doom(kept.stmt)
		} else if err := h.closeNow(kept.stmt); c.stuck != nil {
			return nil, err // after any other failure, the Prepare says whether the connection is dead
		}
	}

	prepared, err := h.prepare(ctx, s.query)
	if err != nil {
		return nil, err
	}
	c.stmts.shared.Put(s.key, &keptStatement{stmt: prepared, owner: s, lastLoan: c.loans, frozen: c.session.Altered()})

	p.mu.Lock()
	defer p.mu.Unlock()
	s.holders[c] = struct{}{}
	if s.closed.Load() {
		c.hasClosedStatements = true
	} else if latest := p.statements.latest[s.query]; latest == nil || latest.serial < s.serial {
		if p.statements.latest == nil {
			p.statements.latest = make(map[string]*sharedStatement)
		}
		p.statements.latest[s.query] = s
	}
	return prepared, nil
}

// forgetStatement takes kept off its connection's books. The caller closes it.
func (p *Pool) forgetStatement(c *poolConn, kept *keptStatement) {
	s := kept.owner
	c.stmts.shared.Remove(s.key)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(s.holders, c)
	if len(s.holders) == 0 {
		p.unregisterLocked(s)
	}
}

func (p *Pool) unregisterLocked(s *sharedStatement) {
	s.closed.Store(true)
	if p.statements.latest[s.query] == s {
		delete(p.statements.latest, s.query)
	}
}

// closeShared is the owner's Close: each connection closes its driver statement as soon as it is free.
func (p *Pool) closeShared(s *sharedStatement) {
	var resets []<-chan struct{}
	p.mu.Lock()
	if !s.closed.Load() {
		p.unregisterLocked(s)
		for c := range s.holders {
			c.hasClosedStatements = true
			if c.state != stateIdle {
				continue
			}
			if done := p.resetLocked(c, nil); c.keepsItsTurnLocked() {
				resets = append(resets, done)
			}
		}
	}
	p.mu.Unlock()
	for _, done := range resets {
		<-done
	}
}

func (p *Pool) dropSharedWhere(c *poolConn, match func(*keptStatement) bool) {
	for kept := range c.stmts.shared.All() {
		if match(kept) {
			p.forgetStatement(c, kept)
			c.stmts.doom(kept.stmt)
		}
	}
}
