// Package stats holds the benchmark's arithmetic. A figure that was not measured is NaN.
package stats

import (
	"math"
	"slices"
)

// Percentile returns the smallest value that at least p percent of values do not exceed.
func Percentile(values []float64, p float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	rank := int(math.Ceil(p * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// Median returns the middle value, or the mean of the middle two.
func Median(values []float64) float64 {
	n := len(values)
	if n == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// Mean returns the arithmetic mean.
func Mean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// Spread returns half the range of values, as a share of their median.
func Spread(values []float64) float64 {
	return (Percentile(values, 100) - Percentile(values, 0)) / 2 / math.Abs(Median(values))
}
