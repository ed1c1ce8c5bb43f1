package sqlpool

import (
	"log/slog"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// safeServerShare is how much of a server's limit all its clients should stay within. The rest is for deploys,
// during which old and new processes overlap, and for the administrator.
const safeServerShare = 0.8

// followServerLimit takes what a survey has found out about max_connections.
func (p *Pool) followServerLimit(server *dialect.Server) {
	share, serverLimit := p.cfg.ServerShare, server.Connections(int(p.loginLimit.Load()))
	p.mu.Lock()
	current := p.limits
	p.shareReadAt = p.now()
	p.mu.Unlock()

	switch {
	case share == 0:
		maxOpen := min(current.maxOpen, current.wrappedLimit)
		if server.Known && float64(maxOpen) > safeServerShare*float64(serverLimit) {
			p.log.warnOnce("Config.MaxOpen is above 80% of the connections that the server allows; lower it or set Config.ServerShare",
				slog.Int("max_open", orNone(maxOpen)), slog.Int("server_limit", serverLimit))
		}
	case !server.Known:
		p.log.warnOnce("the server does not tell how many connections it allows, so Config.ServerShare has no effect")
		p.changeLimits(func(l *limits) { l.shareLimit = unlimited })
	default:
		const roundingSlack = 1e-9 // a share such as 0.75/6 is seldom exact
		if allowed := max(int(share*float64(serverLimit)+roundingSlack), 1); allowed != current.shareLimit {
			p.changeLimits(func(l *limits) { l.shareLimit = allowed })
		}
	}
}

// rereadServerLimitLocked has one connection ask again, once in a while, if the pool is using a share of the server's
// connections or statements. It passes over one whose last statement may yet be asked about, as ROW_COUNT() does.
func (p *Pool) rereadServerLimitLocked(now time.Duration) {
	usesShare := p.cfg.ServerShare > 0 || p.cache != nil && p.cache.held.Load() > 0
	if !usesShare || now-p.shareReadAt < min(p.cfg.CheckInterval, defaultCheckInterval) {
		return
	}
	for i, c := range p.freeConn {
		if isNext := i == len(p.freeConn)-1; !c.kept.some && (!isNext || now-c.usedAt > defaultCheckAfter) {
			p.shareReadAt, c.surveyDue = now, true
			p.resetLocked(c, nil)
			return
		}
	}
	if c := p.busy.Last(); c != nil && p.busy.Len()+p.waiters.len() > 1 {
		p.shareReadAt, c.surveyDue = now, true
	}
}
