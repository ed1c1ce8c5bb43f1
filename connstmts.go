package sqlpool

import (
	"database/sql/driver"
	"errors"

	"github.com/sqlpool/sqlpool/internal/stmtcache"
)

// connStatements are the driver statements that stay with a connection between loans.
type connStatements struct {
	shared stmtcache.LRU[keptStatement]   // for the DB's Stmts
	cached stmtcache.LRU[cachedStatement] // for calls with arguments
	doomed []driver.Stmt                  // to close when the loan ends, since rows of theirs may be open until then

	keyBuffer []byte
	sheds     uint64 // the pool's, when this connection last obeyed
}

func (s *connStatements) doom(stmt driver.Stmt) { s.doomed = append(s.doomed, stmt) }

// closeDoomed fails only if that cost the connection. A statement's own error has no owner left to go to.
func (c *poolConn) closeDoomed() error {
	doomed := c.stmts.doomed
	c.stmts.doomed = nil
	for _, stmt := range doomed {
		if err := stmt.Close(); errors.Is(err, driver.ErrBadConn) || err != nil && !c.valid() {
			return err
		}
	}
	return nil
}

// dropUnwantedStatements dooms those that their owners have closed or that do not fit the baseline,
// and all of them if the server has asked for room.
func (p *Pool) dropUnwantedStatements(c *poolConn) {
	sheds := p.sheds.Load()
	shed := c.stmts.sheds != sheds
	if c.stmts.sheds = sheds; shed {
		p.evictAll(c)
	}
	p.dropSharedWhere(c, func(kept *keptStatement) bool { return shed || kept.frozen || kept.owner.closed.Load() })
}

// dropStatements dooms all of a connection's statements.
func (p *Pool) dropStatements(c *poolConn) {
	p.flushCache(c)
	p.dropSharedWhere(c, func(*keptStatement) bool { return true })
}
