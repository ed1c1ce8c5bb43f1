package autoscale

import "math"

const (
	// worthwhile is the least gain in throughput, as a share of the gain in connections, that pays for them.
	// On a curve that levels off gradually, about this share of its height is given up.
	worthwhile = 0.07
	// proportional is the share above which the server is taken to have room to spare.
	proportional = 0.7
	// confidence is how many standard errors end a trial early.
	confidence = 2
)

// verdict compares a trial with what went before.
type verdict struct {
	better bool
	clear  bool    // more samples would hardly change it
	yield  float64 // change in throughput over change in connections: 1 with room to spare, 0 on a plateau, less in a collapse
	lag    float64 // change in holds over change in connections: 0 with room to spare, 1 on a plateau
}

// judge compares two windows. step is the logarithm of the ratio of their limits.
func judge(base, trial *window, step float64) verdict {
	lag := math.Log(trial.cost()/base.cost()) / step
	yield, needed := 1-lag, worthwhile
	if base.saturated() && trial.saturated() {
		scatter := (base.scatter() + trial.scatter()) / 2
		yield = (trial.logRate(scatter) - base.logRate(scatter)) / step
	} else {
		// The traffic set the throughput, so only the holds can tell, and they show less than the whole step.
		needed = 0.5
	}
	doubt := math.Hypot(base.uncertainty(), trial.uncertainty()) / math.Abs(step)
	return verdict{better: (yield > needed) == (step > 0), clear: math.Abs(yield-needed) > confidence*doubt, yield: yield, lag: lag}
}
