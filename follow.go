package sqlpool

import "log/slog"

// followDB notices what set-up code has set on the DB in place of the pool. The DB tells it only through its Stats.
// Its limit is left in place, since clearing it would flood the DB's opener with every caller that waits there.
// It reports whether callers may ever have queued inside the DB.
func (p *Pool) followDB() (mayQueue bool) {
	if p.db == nil {
		return true
	}
	stats := p.db.Stats()
	if limit := int64(stats.MaxOpenConnections); limit != p.dbLimit.Load() {
		p.changeLimits(func(l *limits) {
			p.dbLimit.Store(limit)
			l.maxOpen = count(stats.MaxOpenConnections, unlimited, unlimited)
		})
		p.log.warnOnce("SetMaxOpenConns was called on the DB. The pool follows it, but callers now queue inside "+
			"database/sql, out of order and without AcquireTimeout; move the limit to Config.MaxOpen",
			slog.Int64("limit", limit))
	}
	if stats.MaxIdleClosed+stats.MaxIdleTimeClosed+stats.MaxLifetimeClosed > 0 {
		p.log.warnOnce("SetMaxIdleConns, SetConnMaxIdleTime or SetConnMaxLifetime was called on the DB, where it " +
			"affects no real connection; move it to Config.MaxIdle, Config.IdleTimeout or Config.MaxLifetime")
	}
	return stats.WaitCount > 0
}

// reusesHandles reports whether database/sql may keep a handle for another caller. A DB with a limit passes used
// handles to its own waiters, which cannot then fall back on Connect. A mock needs reuse even so, because a
// statement's Close reaches only handles that still exist.
func (p *Pool) reusesHandles() bool {
	return p.db != nil && (p.dbLimit.Load() == 0 || p.dialect.Scripted)
}
