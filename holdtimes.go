package sqlpool

import "time"

const (
	// meanWeight is how many recent samples a running mean reflects, roughly.
	meanWeight = 16

	// longestHoldPeriod is how long a hold counts as recent: for one to two such periods.
	longestHoldPeriod = 2 * time.Second
)

// holdTimes summarises how long borrowers keep their connections.
type holdTimes struct {
	count       uint64
	outwaited   int64 // see isOutwaited
	mean        time.Duration
	longest     [2]time.Duration // in this period and in the one before
	periodStart time.Duration
}

func (h *holdTimes) record(held, now time.Duration) {
	h.count++
	h.mean = runningMean(h.mean, held)
	if now-h.periodStart > longestHoldPeriod {
		h.longest, h.periodStart = [2]time.Duration{0, h.longest[0]}, now
	}
	h.longest[0] = max(h.longest[0], held)
}

// needed returns how much of its budget a waiter must have left to be worth serving. The first term covers ordinary
// holds. The second covers a few slow statements among many quick ones, which the mean hides. Neither may claim
// the whole budget, or nobody would ever be served in order.
func (h *holdTimes) needed(budget time.Duration) time.Duration {
	longest := max(h.longest[0], h.longest[1])
	return max(min(5*h.mean, budget/2), min(longest+longest/4, budget-budget/10))
}

func runningMean(mean, sample time.Duration) time.Duration {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/meanWeight
}
