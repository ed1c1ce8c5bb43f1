package load

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSteadyKeepsRequestsThatOutlastItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The window is 250 ms to 1,250 ms. Caller 0 starts 10 requests in it; caller 1 starts one, at 900 ms.
		tally := Loop{Callers: 2}.Steady(50*time.Millisecond, time.Second, func(c *Caller) error {
			time.Sleep([]time.Duration{100, 900}[c.ID] * time.Millisecond)
			return nil
		})
		assert.Equal(t, 11.0, tally.Rate())
		assert.Equal(t, 900.0, slices.Max(tally.Latencies))
	})
}

func TestOnlyAWrongAnswerVoidsATally(t *testing.T) {
	outcomes := []error{nil, errors.New("refused"), Check(1, 2)}
	request := func(c *Caller) error { return outcomes[c.ID] }
	tally := Loop{Callers: 2}.Repeat(3, request)
	assert.Equal(t, 3, tally.Errors)
	assert.NoError(t, tally.Void())
	assert.ErrorIs(t, Loop{Callers: 3}.Repeat(3, request).Void(), ErrWrongAnswer)
}

func TestTraceDependsOnlyOnItsSeed(t *testing.T) {
	trace := Trace(1, 2000, 5*time.Second)
	assert.Len(t, trace, 10_000)
	assert.InDelta(t, 2.5, trace[5000].At.Seconds(), 0.1)
	assert.Equal(t, trace, Trace(1, 2000, 5*time.Second))
	assert.NotEqual(t, trace, Trace(2, 2000, 5*time.Second))
}
