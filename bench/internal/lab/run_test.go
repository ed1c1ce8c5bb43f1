package lab

import (
	"io"
	"math"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoundsRotateAndLeaveOutTheWarmUp(t *testing.T) {
	var order string
	trial := func(name string) Trial {
		return Trial{Contender: Contender{Name: name}, Measure: func(r *Round) error {
			order += name
			r.Set("round", float64(r.Number))
			return nil
		}}
	}
	e := &Experiment{Rounds: 3, Run: func(r *Run) error { return r.Compare(trial("a"), trial("b"), trial("x"), trial("c")) }}
	l := &Lab{Cases: regexp.MustCompile(""), Contenders: regexp.MustCompile("[abc]"), Progress: io.Discard}

	res, err := l.Run(e, "")
	require.NoError(t, err)
	assert.Equal(t, "abc"+"bca"+"cab"+"abc", order)
	assert.Equal(t, []float64{1, 2, 3}, res.Row("", "b").Values("round"))
	assert.True(t, math.IsNaN(res.Row("", "x").Median("round")))
}

func TestGoalIsJudgedUnrounded(t *testing.T) {
	assert.True(t, Goal{Value: 2.2, Target: AtLeast(2.2)}.Met())
	assert.False(t, Goal{Value: 2.1999, Target: AtLeast(2.2)}.Met())
	assert.True(t, Goal{Value: 50, Target: AtMost(50)}.Met())
	assert.False(t, Goal{Value: 50.01, Target: AtMost(50)}.Met())
	assert.False(t, Goal{Value: 1, Target: Above(1)}.Met())
	assert.False(t, Goal{Value: math.NaN(), Target: AtMost(1)}.Met())
}
