package sqlpoolhttp

import "fmt"

// severity is also a class in the style sheet.
type severity string

const (
	calm     severity = "calm"
	strained severity = "strained"
	failing  severity = "failing"
)

// diagnosis says what is happening, and where to look next.
type diagnosis struct {
	Severity        severity
	Finding, Advice string
}

func (o *observation) diagnose() diagnosis {
	before, now := &o.before, &o.now
	refused := now.Timeouts - before.Timeouts + now.Rejected - before.Rejected
	queued := now.WaitCount - before.WaitCount
	failedDials := now.DialFailures - before.DialFailures
	symptom := counted(now.Waiting, "caller") + " waiting"
	if refused > 0 {
		symptom += fmt.Sprintf(", and %d got no connection in the last second", refused)
	}

	switch {
	case now.Closed.PoolClosed > 0:
		return diagnosis{failing, "The pool is closed.", "It refuses all new work."}
	case now.Suspended:
		return diagnosis{failing, symptom + ": the pool is suspended.", "Nothing is lent until the program calls Resume."}
	case failedDials > 0:
		return diagnosis{failing,
			fmt.Sprintf("New connections fail: %s failed in the last second, with %d open and %d waiting.",
				counted(failedDials, "dial"), now.OpenConnections, now.Waiting),
			"The pool's log has the error. Check the server, its connection limit, the credentials and InitSQL."}
	case o.handles.MaxOpenConnections > 0 && o.handles.InUse >= o.handles.MaxOpenConnections:
		return diagnosis{strained,
			"The DB is at the limit set by its own SetMaxOpenConns, so callers queue inside database/sql.",
			"They are not counted here, and AcquireTimeout does not reach them. Move the limit to Config.MaxOpen."}
	case refused > 0:
		cause, advice := o.bottleneck()
		return diagnosis{failing, symptom + ": " + cause + ".", advice}
	case now.Waiting > 0:
		cause, advice := o.bottleneck()
		return diagnosis{strained, symptom + ": " + cause + ".", advice}
	case queued > 0:
		return diagnosis{strained,
			fmt.Sprintf("Nobody is waiting now, but %s found the pool at its limit in the last second.", counted(queued, "caller")),
			fmt.Sprintf("The mean wait was %s.", brief(meanSince(before.WaitTime, now.WaitTime)))}
	case o.longHolds() > 0:
		return diagnosis{calm, "Nobody is waiting.", fmt.Sprintf("The longest holder has had its connection for %s.", brief(o.holders[0].Age))}
	}
	return diagnosis{calm, "Nobody is waiting.", ""}
}

// bottleneck says why no connection is free.
func (o *observation) bottleneck() (cause, advice string) {
	now, long := &o.now, o.longHolds()
	taken := now.OpenConnections + now.Dialing
	full := now.MaxOpenConnections > 0 && taken >= now.MaxOpenConnections
	switch {
	case full && 2*long >= taken:
		return fmt.Sprintf("%d of %s held for over a second, the longest for %s", long, counted(taken, "connection"), brief(o.holders[0].Age)),
			"See the holders. Look for a slow or blocked statement, Rows not closed, a Tx not ended, or a borrower waiting for a second connection."
	case now.Dialing > 0 && (!full || now.Dialing >= now.InUse):
		return "the pool is opening " + counted(now.Dialing, "connection"),
			"If this lasts, the network or the server is slow to connect. MinIdle keeps connections ready for bursts."
	case now.Checking > now.InUse:
		return "the pool is pinging or cleaning " + counted(now.Checking, "connection"),
			"If this lasts, the network or the server is slow to answer."
	case !full || now.Idle > 0:
		return "the pool has room now", "The trouble may have just passed, or callers may come with no time left. See the closes and the wait times."
	}
	advice = "Shorten the work done on a connection, or raise MaxOpen if the server has room."
	if now.MaxOpenConnections != o.config.MaxOpen {
		advice = "The pool itself keeps the limit below MaxOpen, to spare the server. Shorten the work done on a connection."
	}
	return fmt.Sprintf("demand is above the limit of %s, which served %s in the last second at %s each",
		counted(now.MaxOpenConnections, "connection"), counted(now.HoldTime.Count-o.before.HoldTime.Count, "borrower"),
		brief(meanSince(o.before.HoldTime, now.HoldTime))), advice
}

// longHolds counts the borrowers that kept their connections through the whole window.
func (o *observation) longHolds() (n int) {
	for n < len(o.holders) && o.holders[n].Age >= window {
		n++
	}
	return n
}
