package sqlpool

import (
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// limits are the settings that can change while the pool runs.
type limits struct {
	maxOpen     int // as the user set it
	maxIdle     int // as the user set it; see idleCap
	idleTimeout time.Duration
	maxLifetime time.Duration

	// A timer that the user has not set spares connections that carry state.
	idleTimeoutSet, maxLifetimeSet bool

	wrappedLimit int // the wrapped DB's own limit
	shareLimit   int // from ServerShare
	ceiling      int // the least of maxOpen and those two
	autoLimit    int // from Autoscale
	limit        int // in force: the lesser of the last two
}

func newLimits(cfg *Config, d *dialect.Dialect) limits {
	idleTimeout, maxLifetime := never, never
	if d.Replaceable {
		idleTimeout, maxLifetime = defaultIdleTimeout, defaultMaxLifetime
	}
	l := limits{
		maxOpen:        count(cfg.MaxOpen, defaultMaxOpen, unlimited),
		maxIdle:        count(cfg.MaxIdle, unlimited, 0),
		idleTimeout:    duration(cfg.IdleTimeout, idleTimeout),
		maxLifetime:    duration(cfg.MaxLifetime, maxLifetime),
		idleTimeoutSet: cfg.IdleTimeout != 0,
		maxLifetimeSet: cfg.MaxLifetime != 0,
		wrappedLimit:   unlimited,
		autoLimit:      unlimited,
	}
	l.shareLimit = unlimited
	if cfg.ServerShare > 0 && d.Survey != nil {
		l.shareLimit = 1 // until that one has asked the server
	}
	l.derive()
	return l
}

func (l *limits) derive() {
	l.ceiling = min(l.maxOpen, l.wrappedLimit, l.shareLimit)
	l.limit = min(l.ceiling, l.autoLimit)
}

func (l *limits) idleCap() int { return min(l.maxIdle, l.limit) }

// SetMaxOpenConns changes [Config.MaxOpen] at once; n <= 0 means no limit.
// When the limit falls, idle connections above it close now and busy ones as they come back.
func (p *Pool) SetMaxOpenConns(n int) {
	p.changeLimits(func(l *limits) { l.maxOpen = count(n, unlimited, unlimited) })
}

// SetMaxIdleConns changes [Config.MaxIdle] at once; n <= 0 means that none are kept.
func (p *Pool) SetMaxIdleConns(n int) {
	p.changeLimits(func(l *limits) { l.maxIdle = count(n, 0, 0) })
}

// SetConnMaxLifetime changes [Config.MaxLifetime] at once, for open connections too; d <= 0 means off.
func (p *Pool) SetConnMaxLifetime(d time.Duration) {
	p.changeLimits(func(l *limits) { l.maxLifetime, l.maxLifetimeSet = duration(d, never), true })
}

// SetConnMaxIdleTime changes [Config.IdleTimeout] at once, for open connections too; d <= 0 means off.
func (p *Pool) SetConnMaxIdleTime(d time.Duration) {
	p.changeLimits(func(l *limits) { l.idleTimeout, l.idleTimeoutSet = duration(d, never), true })
}

func (p *Pool) changeLimits(change func(*limits)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.limits)
	p.limits.derive()
	now := p.now()
	p.sweepLocked(now)
	p.supplyLocked(now)
	p.announceLocked()
	wake(p.healthWake) // its period follows the timers
}
