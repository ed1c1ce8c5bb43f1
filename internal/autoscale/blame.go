package autoscale

import "time"

const (
	// Holds this many times the best seen suggest a queue inside the server, and a long one.
	inflated = 1.5
	swollen  = 3

	// acquittal is how long the server is not blamed for long holds, once they have proved to be the application's.
	acquittal = 30 * time.Second
	// longestRound bounds the wait for every caller to have had a turn.
	longestRound = 5 * time.Second
)

// blame tells holds that are long for the server's sake, which call for fewer connections, from those that are long for
// the application's, which call for more.
type blame struct {
	best float64 // the least cost seen since the work last changed

	// Where a descent on account of long holds began; 0 if none is under way.
	fromLimit int
	fromCost  float64

	// The last trial in which nothing ended.
	stalledAt    time.Duration
	stalledLimit int

	acquittedUntil time.Duration
	floor          int // until then, since less led to a deadlock
}

func (c *Controller) acquitted() bool { return c.last.At < c.blame.acquittedUntil }

// acquit puts long holds down to the application for a while, during which no limit below floor is tried.
func (c *Controller) acquit(floor int) {
	c.blame.fromLimit, c.blame.floor, c.blame.acquittedUntil = 0, floor, c.last.At+acquittal
	c.unproven = false
}

// excess returns how many times longer holds are than the server could make them.
func (c *Controller) excess() float64 {
	if c.acquitted() {
		return 1
	}
	return c.base.cost() / c.blame.best
}

func (c *Controller) swamped() bool { return c.excess() > swollen }

func (c *Controller) noteCost(w *window) {
	c.blame.best = min(c.blame.best, w.cost()*(1+w.uncertainty()))
}

// forgetBest accepts that holds are as long as they are for reasons other than the limit.
func (c *Controller) forgetBest() { c.blame.best, c.unproven = c.base.cost(), false }

// accuse notes the first step of a descent. What was measured before it may have caught the server halfway into a change.
func (c *Controller) accuse() {
	if b := &c.blame; c.swamped() && c.level >= b.fromLimit {
		b.fromLimit, b.fromCost = c.level, c.base.cost()
	}
}

// acquits undoes a descent that has halved the connections and left the holds as they were, and reports whether it did.
func (c *Controller) acquits(w *window) bool {
	b := &c.blame
	if c.trial > 0 {
		b.fromLimit = 0
	}
	if 2*c.limit > b.fromLimit+1 || w.cost()*(1-w.uncertainty()) < 0.75*b.fromCost {
		return false
	}
	c.adopt(b.fromLimit)
	c.acquit(0)
	c.step, c.rest = maxStep, 0
	return true
}

// noteProgress recognises a deadlock among the borrowers: a stall that ended as soon as the limit was back.
func (c *Controller) noteProgress() {
	b := &c.blame
	if b.stalledLimit > 0 && c.last.At-b.stalledAt <= 2*minPatience {
		c.acquit((b.stalledLimit + c.level + 1) / 2)
	}
	b.stalledLimit = 0
}

// lowest returns the least limit worth trying.
func (c *Controller) lowest() int {
	if c.acquitted() {
		return c.bounded(c.blame.floor)
	}
	return c.bounded(1)
}

// representative reports whether the current window can speak for all callers. Where they differ, those of one kind
// tend to stand together in the queue.
func (c *Controller) representative() bool {
	return !c.acquitted() || c.current.ended >= float64(c.last.Busy+c.last.Waiting) || c.current.length >= longestRound.Seconds()
}
