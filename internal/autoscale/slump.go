package autoscale

import "time"

const (
	// A slump is acted on once it and its holds last this long, and loans have ended in this many of its samples.
	// Where none end, the holders may be waiting for a second connection, and a cut would starve them.
	slumpLength  = time.Second
	slumpBatches = 4
)

// slump is an unbroken stretch in which callers queue, throughput is a fraction of what it was, and holds are longer.
type slump struct {
	window
	before window
}

// retreat tries a far lower limit as soon as there is a slump, and reports whether it did. The usual windows last a hold
// or more, and on a server that has just been swamped that can be minutes.
func (c *Controller) retreat(w *window) bool {
	s := &c.slump
	if s.length == 0 && c.base.length > 0 {
		s.before = c.base
	}
	s.add(*w)
	alreadyLow := c.last.Busy <= 2*startLimit || c.trial < -maxStep
	if alreadyLow || c.acquitted() || !s.goesOn(w) {
		s.window = window{}
		return false
	}
	if !s.grave() {
		return false
	}
	fall := s.before.rate() / s.rate()
	c.adopt(max(c.level, c.limit))
	// The loans that have ended so far are the short ones, so Little's law stands in for their length.
	c.base = s.window
	c.base.held = s.busyTime
	c.slump, c.rest = slump{}, 0
	c.accuse()
	c.cut(fall)
	return true
}

// goesOn reports whether it is still a slump, given its latest part.
func (s *slump) goesOn(latest *window) bool {
	prompt := latest.ended > 0 && latest.cost() < inflated*s.before.cost()
	return s.before.length > 0 && !prompt && s.saturated() && swollen*s.rate() < s.before.rate()
}

// grave reports whether the slump is beyond doubt, and its holds too long for ordinary trials.
func (s *slump) grave() bool {
	return s.length >= slumpLength.Seconds() && s.batches >= slumpBatches && s.busyTime/s.ended >= slumpLength.Seconds()
}
