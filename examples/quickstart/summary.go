package main

import (
	"fmt"
	"time"

	"github.com/sqlpool/sqlpool"
)

func summary(s sqlpool.Stats) string {
	text := "What the pool did:\n"
	text += fmt.Sprintf("  opened  %d connections, in %v each; %d dials failed\n", s.DialTime.Count, mean(s.DialTime), s.DialFailures)
	text += fmt.Sprintf("  lent    them %d times, for %v on average\n", s.Acquires, mean(s.HoldTime))
	text += fmt.Sprintf("  queued  %d callers; the average wait was %v, and %d timed out\n", s.WaitCount, mean(s.WaitTime), s.Timeouts)
	if s.StatementHits > 0 {
		text += fmt.Sprintf("  saved   %d round trips by keeping statements prepared\n", s.StatementHits)
	}
	return text + fmt.Sprintf("  has     %d idle, %d in use and %d waiting now\n", s.Idle, s.InUse, s.Waiting)
}

func mean(h sqlpool.Histogram) time.Duration {
	return (h.Sum / time.Duration(max(h.Count, 1))).Round(10 * time.Microsecond)
}
