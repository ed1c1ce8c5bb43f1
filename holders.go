package sqlpool

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sqlpool/sqlpool/internal/callsite"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// Holder is a borrower that has a connection now. Caller and SQL are known only when [Config.LeakAfter] is set.
type Holder struct {
	// Age is how long it has had the connection.
	Age time.Duration

	// Caller is the file and line that borrowed, past the frames of database/sql and of common ORMs.
	Caller string

	// SQL is its last statement, without arguments. It is cut short if it is long or may quote a secret.
	SQL string
}

// String describes the holder on one line.
func (h Holder) String() string {
	text := rounded(h.Age).String()
	if h.Caller != "" {
		text += " by " + h.Caller
	}
	if h.SQL != "" {
		text += fmt.Sprintf(" after %q", h.SQL)
	}
	return text
}

// Holders lists the borrowers that have a connection now, the longest first.
func (p *Pool) Holders() []Holder {
	p.mu.Lock()
	holds := p.longestHoldsLocked(make([]hold, 0, p.busy.Len()), p.now())
	p.mu.Unlock()
	holders := make([]Holder, len(holds))
	for i := range holds {
		holders[i] = holds[i].holder()
	}
	return holders
}

// hold is a Holder before the work of describing it.
type hold struct {
	age   time.Duration
	site  callsite.Site
	query string
}

func (h *hold) holder() Holder {
	return Holder{Age: h.age, Caller: h.site.String(), SQL: sqlscan.ForDisplay(h.query)}
}

// longestHoldsLocked fills the spare capacity of holds.
func (p *Pool) longestHoldsLocked(holds []hold, now time.Duration) []hold {
	for c := range p.busy.All() {
		if len(holds) == cap(holds) {
			break
		}
		holds = append(holds, c.holdLocked(now))
	}
	return holds
}

// trail is what a connection's borrower has done. It exists only when LeakAfter is set.
type trail struct {
	reportedLoan uint64 // guarded by the pool's mutex

	mu    sync.Mutex // nothing is locked under it
	loan  uint64     // that site and query belong to
	site  callsite.Site
	query string
}

func (c *poolConn) holdLocked(now time.Duration) hold {
	h := hold{age: max(now-c.lentAt, 0)}
	if t := c.trail; t != nil {
		t.mu.Lock()
		if t.loan == c.loans {
			h.site, h.query = t.site, t.query
		}
		t.mu.Unlock()
	}
	return h
}

func (t *trail) begin(loan uint64, site callsite.Site) {
	t.mu.Lock()
	t.loan, t.site, t.query = loan, site, ""
	t.mu.Unlock()
}

// note does nothing on a nil trail.
func (t *trail) note(query string) {
	if t != nil {
		t.mu.Lock()
		t.query = query
		t.mu.Unlock()
	}
}

// newLeaksLocked returns the holds that have passed LeakAfter since it last looked.
func (p *Pool) newLeaksLocked(now time.Duration) (leaks []hold) {
	for c := range p.busy.All() {
		if now-c.lentAt < p.cfg.LeakAfter {
			break
		}
		if c.trail.reportedLoan != c.loans {
			c.trail.reportedLoan = c.loans
			leaks = append(leaks, c.holdLocked(now))
		}
	}
	return leaks
}

func (p *Pool) reportLeaks(leaks []hold) {
	for i := range leaks {
		h := leaks[i].holder()
		p.log.write("a connection has been held for longer than LeakAfter; look for Rows not closed, a Tx not ended or a Conn not released",
			slog.Duration("age", rounded(h.Age)), slog.String("caller", h.Caller), slog.String("sql", h.SQL))
	}
}
