package autoscale

import "math"

const (
	// A base is measured to within this share of the step that it is to be compared across.
	baseShare = 0.15
	// A change at one limit counts as news if it is at least this large, and beyond doubt.
	leastNews = 0.15
)

// watch measures the level, and starts a trial when one is due.
func (c *Controller) watch() {
	if !c.current.within(baseShare * math.Abs(c.step)) {
		return
	}
	recent := c.current
	c.current = window{}
	if c.base.length > 0 && c.isNews(&recent) || c.outdated || c.base.length > 2*maxRest.Seconds() {
		c.base, c.outdated = window{}, false
	}
	c.base.add(recent)
	c.noteCost(&c.base)
	c.relief = 0
	// After a leap, the first loans to end are those that met the least of the crowd.
	early := c.unproven && c.swamped() && c.base.length < 2*c.base.cost() && c.last.At-c.changedAt < 2*maxPatience
	if c.base.length >= c.rest.Seconds() && !early {
		c.startTrial()
	}
}

// isNews reports whether the server or the work has changed, and if so aims the next trial.
func (c *Controller) isNews(recent *window) bool {
	bar := max(leastNews, 3*math.Hypot(c.base.uncertainty(), recent.uncertainty()))
	slower := math.Log(recent.cost() / c.base.cost())
	fewer := c.base.logRate(1) - recent.logRate(1)
	switch {
	case slower > bar && c.acquitted():
		c.step = clampStep(slower)
	case math.Abs(slower) > bar:
		c.step = clampStep(-slower)
	case fewer > 2*bar && recent.saturated():
		c.step = clampStep(fewer) // as fast as before, and fewer: some connections are tied up
	default:
		return recent.saturated() != c.base.saturated()
	}
	c.rest = 0
	return true
}

func clampStep(step float64) float64 {
	return math.Copysign(min(max(math.Abs(step), minStep), maxStep), step)
}

func (c *Controller) startTrial() {
	from := float64(c.limit)
	suspect := c.excess() > inflated
	canGrow := c.base.wanting() && c.limit < c.last.Max
	canShrink := c.limit > c.lowest() && (c.base.saturated() || (suspect || c.unproven) && c.base.busy() > startLimit)
	switch {
	case !canGrow && !canShrink:
		return
	case canShrink && c.unproven && c.swamped():
		c.step = -maxStep
	case !canGrow, canShrink && suspect && c.unproven:
		c.step = -math.Abs(c.step)
	case !canShrink:
		c.step = math.Abs(c.step)
	}
	if c.step < 0 && !c.base.saturated() {
		from = min(from, c.base.busy())
		if !suspect {
			c.step = max(c.step, -maxStep/2)
		}
	}
	// A step that the noise would hide is wasted.
	visible := 3 * c.base.uncertainty()
	if c.step < 0 && c.swamped() {
		visible = max(2*visible, maxStep/2)
	}
	c.try(from, clampStep(math.Copysign(max(math.Abs(c.step), visible), c.step)))
}

// cut tries a limit that goes most of the way to undoing holds that are so many times too long. Below startLimit,
// where measuring is slow, it goes by ordinary steps.
func (c *Controller) cut(excess float64) {
	from := float64(c.limit)
	deepest := min(math.Log(startLimit/from), -minStep)
	c.try(from, max(-math.Log(excess)*2/3, deepest))
}

func (c *Controller) try(from, step float64) {
	change := math.Copysign(max(math.Abs(from*math.Expm1(step)), 1), step)
	to := c.bounded(int(math.Round(from + change)))
	if step < 0 {
		to = max(to, c.lowest())
	}
	if (float64(to)-from)*step > 0 {
		c.move(to)
		c.trial = math.Log(float64(to) / from)
	}
}

func (c *Controller) concludeTrial() {
	w := &c.current
	if w.length >= quietAfter.Seconds() && w.pressed == 0 && w.busyTime == 0 {
		c.adopt(max(c.level, c.limit)) // the traffic has gone
		return
	}
	if !w.spans(minWindow) {
		return
	}
	v := judge(&c.base, w, c.trial)
	if !v.clear && !w.within(max(c.base.uncertainty(), 1.5*leastError)) {
		return
	}
	switch unmoved := v.clear && v.lag < 1-proportional; {
	case unmoved && c.swamped():
		c.forgetBest()
		c.acquit(0)
	case unmoved, c.trial < 0 && !v.better && !c.base.saturated():
		c.forgetBest()
	case !v.clear && v.lag > proportional && c.swamped():
		v.better = c.trial < 0 // in doubt, holds that are long and follow the limit speak for fewer
	}
	c.noteCost(w)
	if v.better {
		c.accept(v)
	} else {
		c.reject()
	}
}

func (c *Controller) accept(v verdict) {
	step := c.trial
	c.level, c.trial, c.base, c.current = c.limit, 0, c.current, window{}
	c.unproven = c.unproven && step < 0
	c.atKnee = step < 0 || v.yield < proportional || c.atKnee && step < maxStep*3/4
	excess := c.excess()
	if step < 0 {
		c.accuse()
	}
	switch {
	case step > 0 && v.yield < proportional:
		c.step = clampStep(step / 2)
	case step < 0 && excess > inflated:
		// Fewer did no harm, and holds are still long: go most of the way to where they would be as short as they have been.
		c.step, c.rest = clampStep(-math.Log(excess)), 0
		if c.swamped() && c.base.saturated() {
			c.cut(excess)
			return
		}
	case v.clear && step > 0:
		c.step, c.rest = clampStep(2*step), 0
	default:
		c.step = clampStep(1.5 * step)
	}
	c.rest /= 2
	if c.rest == 0 && c.base.within(baseShare*math.Abs(c.step)) {
		c.startTrial()
	}
}

func (c *Controller) reject() {
	c.atKnee = c.atKnee || c.trial > 0
	c.step = clampStep(-clampStep(c.trial) / 2)
	if math.Abs(c.trial) < 2*minStep || max(c.limit-c.level, c.level-c.limit) == 1 {
		c.rest = min(max(2*c.rest, minRest), maxRest)
	}
	c.move(c.level)
	c.trial, c.outdated = 0, true
}
