package sqlpool

import "database/sql"

// Stats is one consistent snapshot of a pool. Its counters run from the pool's start.
//
// The embedded fields mean what they do in database/sql, and describe real connections. OpenConnections is
// Idle + InUse + Checking. WaitCount and WaitDuration cover the callers that found the pool at its limit.
// MaxOpenConnections is the limit in force, which ServerShare and Autoscale may hold below MaxOpen.
type Stats struct {
	sql.DBStats

	Checking int // connections being pinged or cleaned
	Dialing  int // connections being opened
	Waiting  int // callers without a connection yet

	Suspended bool // between Suspend and Resume

	Acquires int64 // connections lent
	Timeouts int64 // waits ended by AcquireTimeout or the caller's deadline
	Rejected int64 // callers refused by MaxWaiters

	Dials        int64 // dials started
	DialFailures int64 // dials that failed, in the driver, InitSQL or OnConnect

	Resets int64 // connections cleaned of what a borrower left, and kept

	Kills        int64 // abandoned statements whose sessions were ended with KILL
	KillsSkipped int64 // those left alone, for want of proof that the session was ours or of a way to reach it

	StatementHits      int64 // calls that ran on a cached statement
	StatementMisses    int64 // calls with arguments that needed a Prepare while the cache was on
	StatementEvictions int64 // cached statements closed before their connection

	Closed ClosedStats

	WaitTime Histogram // of every request for a connection; 0 if one was ready
	HoldTime Histogram // of every loan that has ended
	DialTime Histogram // of every dial that succeeded
}

// ClosedStats counts the connections that left the pool, by reason.
type ClosedStats struct {
	Surplus      int64 // above MaxIdle or a lowered limit, or wanted back by a wrapped DB
	IdleTimeout  int64 // unused for IdleTimeout
	MaxLifetime  int64 // older than MaxLifetime
	Broken       int64 // reported dead by the driver, with no known cause
	CheckFailed  int64 // failed a ping, or came under suspicion and could not be pinged
	Canceled     int64 // lost when a caller's context ended during a statement
	QueryTimeout int64 // ran past QueryTimeout
	Failover     int64 // led to a server that refused writes
	Recycled     int64 // by Recycle or Suspend
	Discarded    int64 // by Conn.Discard, or by a panic or driver.ErrBadConn in Raw
	ResetFailed  int64 // could not be cleaned of what a borrower left
	PoolClosed   int64 // by Close or Shutdown
}

// closeReason says why a connection leaves the pool.
type closeReason uint8

const (
	stillWanted closeReason = iota
	closedSurplus
	closedIdleTimeout
	closedMaxLifetime
	closedBroken
	closedCheckFailed
	closedCanceled
	closedQueryTimeout
	closedFailover
	closedRecycled
	closedDiscarded
	closedResetFailed
	closedWithPool
)

func (s *ClosedStats) count(reason closeReason) {
	*[...]*int64{
		closedSurplus:      &s.Surplus,
		closedIdleTimeout:  &s.IdleTimeout,
		closedMaxLifetime:  &s.MaxLifetime,
		closedBroken:       &s.Broken,
		closedCheckFailed:  &s.CheckFailed,
		closedCanceled:     &s.Canceled,
		closedQueryTimeout: &s.QueryTimeout,
		closedFailover:     &s.Failover,
		closedRecycled:     &s.Recycled,
		closedDiscarded:    &s.Discarded,
		closedResetFailed:  &s.ResetFailed,
		closedWithPool:     &s.PoolClosed,
	}[reason]++
}

// Stats returns a snapshot of the pool. Use it in place of DB().Stats(), which counts handles and not connections.
func (p *Pool) Stats() Stats {
	p.followDB()
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.counters
	// A loan that reaches no borrower is taken back, and a counter must never fall.
	s.Acquires = max(s.Acquires, p.reportedAcquires)
	p.reportedAcquires = s.Acquires
	if p.limits.limit < unlimited {
		s.MaxOpenConnections = p.limits.limit
	}
	s.OpenConnections = p.liveLocked()
	s.Idle, s.InUse, s.Checking = len(p.freeConn), p.busy.Len(), p.numChecking
	s.Dialing, s.Waiting = len(p.opener.dials), p.waiters.len()
	s.MaxIdleClosed = s.Closed.Surplus
	s.MaxIdleTimeClosed = s.Closed.IdleTimeout
	s.MaxLifetimeClosed = s.Closed.MaxLifetime
	if cache := p.cache; cache != nil {
		s.StatementHits, s.StatementMisses, s.StatementEvictions = cache.hits.Load(), cache.misses.Load(), cache.evictions.Load()
	}
	s.Suspended = p.steering.suspended
	s.WaitTime, s.HoldTime, s.DialTime = p.timings.wait.export(), p.timings.hold.export(), p.timings.dial.export()
	return s
}
