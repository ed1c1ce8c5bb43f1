package sqlpool

import "time"

// Histogram is a distribution of durations.
type Histogram struct {
	Count int64
	Sum   time.Duration

	// Buckets are in rising order, and are the same in every snapshot.
	// Samples above the last bucket are in Count and Sum only.
	Buckets []Bucket
}

// Bucket counts the samples that are at most UpTo, and above the UpTo of the bucket before.
type Bucket struct {
	UpTo  time.Duration
	Count int64
}

var bucketBounds = [...]time.Duration{
	10 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute,
}

// histogram is the form that is cheap to add to.
type histogram struct {
	sum    time.Duration
	counts [len(bucketBounds) + 1]int64
}

func (h *histogram) add(sample time.Duration) {
	i := 0
	for i < len(bucketBounds) && sample > bucketBounds[i] {
		i++
	}
	h.counts[i]++
	h.sum += sample
}

func (h *histogram) export() Histogram {
	out := Histogram{Count: h.counts[len(bucketBounds)], Sum: h.sum, Buckets: make([]Bucket, len(bucketBounds))}
	for i, bound := range bucketBounds {
		out.Buckets[i] = Bucket{UpTo: bound, Count: h.counts[i]}
		out.Count += h.counts[i]
	}
	return out
}

// timings are the pool's histograms.
type timings struct{ wait, hold, dial histogram }
