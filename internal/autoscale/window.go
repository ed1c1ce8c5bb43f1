package autoscale

import (
	"math"
	"time"
)

const (
	// A window is never shorter than this, nor than one hold.
	minWindow = 250 * time.Millisecond
	// Where completions are scarce, a rough figure soon is worth more than an exact one late.
	longWindow = 2 * time.Second
	// No figure is trusted further than this: servers drift in ways that a window cannot show.
	leastError = 0.01
)

// window sums up a stretch of time. Times are in seconds.
type window struct {
	length   float64
	busyTime float64 // connections in use, times how long
	pressed  float64 // how long callers met the limit now and then
	queued   float64 // how long they stood in line

	ended, useful float64 // loans
	outwaited     float64 // of the loans; not summed, since only one sample's is used
	held          float64 // by the loans that ended
	batches       float64 // samples in which some ended
	squares       float64 // over those, of held² / ended
}

// between returns the window from one sample to the next.
func between(from, to Sample) window {
	w := window{
		length: (to.At - from.At).Seconds(),
		ended:  float64(to.Ended - from.Ended),
		held:   (to.Held - from.Held).Seconds(),
	}
	w.useful = max(w.ended-float64(to.Abandoned-from.Abandoned), 0)
	w.outwaited = float64(to.Outwaited - from.Outwaited)
	w.busyTime = float64(to.Busy) * w.length
	if to.Waiting > 0 {
		w.queued = w.length
	}
	if to.Waiting > 0 || to.Waits > from.Waits {
		w.pressed = w.length
	}
	if w.ended > 0 {
		w.batches, w.squares = 1, w.held*w.held/w.ended
	}
	return w
}

func (w *window) add(other window) {
	w.length += other.length
	w.busyTime += other.busyTime
	w.pressed += other.pressed
	w.queued += other.queued
	w.ended += other.ended
	w.useful += other.useful
	w.held += other.held
	w.batches += other.batches
	w.squares += other.squares
}

func (w *window) busy() float64 { return w.busyTime / w.length }

// rate is the loans that end in a second.
func (w *window) rate() float64 { return w.ended / w.length }

// saturated reports whether the limit, and not the traffic, set the throughput.
func (w *window) saturated() bool { return w.queued >= 0.9*w.length }

// wanting reports whether callers met the limit more than rarely.
func (w *window) wanting() bool { return w.pressed >= 0.15*w.length }

// cost is the connection time spent for each useful loan. Without abandoned ones it is the mean hold.
func (w *window) cost() float64 { return max(w.held, 1e-9) / max(w.useful, 0.5) }

// scatter is the variance of a hold over the square of its mean. Few samples lean towards 1, as of random holds.
func (w *window) scatter() float64 {
	if w.batches < 2 || w.held == 0 {
		return 1
	}
	mean := w.held / w.ended
	return (max(w.squares/(mean*mean)-w.ended, 0) + 1) / w.batches
}

// uncertainty is the relative standard error of the cost and of the throughput.
func (w *window) uncertainty() float64 {
	return math.Hypot(math.Sqrt(w.scatter()/max(w.useful, 1)), leastError)
}

// logRate is the logarithm of the throughput. Counting completions misleads when holds are alike, since they then end in
// waves, and Little's law misleads when they differ, since the short ones end first. scatter weighs the two.
func (w *window) logRate(scatter float64) float64 {
	counted, inferred := math.Log(max(w.useful, 0.5)/w.length), math.Log(max(w.busy(), 0.5)/w.cost())
	return inferred + min(scatter, 1)*(counted-inferred)
}

// spans reports whether the window lasts at least d and one hold.
func (w *window) spans(d time.Duration) bool {
	return w.length >= d.Seconds()-1e-6 && w.ended >= 2 && w.length*w.ended >= w.held
}

// within reports whether the window is as exact as that, or as it is going to be.
func (w *window) within(uncertainty float64) bool {
	return w.spans(minWindow) && (w.uncertainty() <= uncertainty || w.spans(longWindow))
}
