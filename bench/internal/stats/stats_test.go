package stats

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	var values []float64
	for v := 200.0; v > 0; v-- {
		values = append(values, v)
	}
	for p, want := range map[float64]float64{0: 1, 7: 14, 50: 100, 99: 198, 99.9: 200, 100: 200} {
		assert.Equal(t, want, Percentile(values, p), "p%v", p)
	}
	assert.Equal(t, 200.0, values[0], "the input keeps its order")
}

func TestMedianMeanAndSpread(t *testing.T) {
	assert.Equal(t, 3.0, Median([]float64{100, 1, 3}))
	assert.Equal(t, 2.5, Median([]float64{100, 1, 3, 2}))
	assert.Equal(t, 4.0, Mean([]float64{1, 2, 9}))
	assert.InDelta(t, 0.15, Spread([]float64{120, 90, 100}), 1e-12)
}

func TestNoValuesGiveNoFigure(t *testing.T) {
	for _, got := range []float64{Percentile(nil, 50), Median(nil), Mean(nil), Spread(nil)} {
		assert.True(t, math.IsNaN(got))
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{
		0: "0", 1: "1", 100: "100", 2.204: "2.2", 0.0456: "0.046", 97.26: "97.3", 99.96: "100",
		999.6: "1,000", 1234567.8: "1,234,568", -1500: "−1,500", -0.0001: "0",
	} {
		assert.Equal(t, want, Number(v))
	}
}
