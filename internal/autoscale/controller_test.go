package autoscale_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/autoscale"
	"github.com/sqlpool/sqlpool/internal/autoscale/sim"
)

const (
	ms           = time.Millisecond
	phaseSeconds = 45
	graceSeconds = 30
)

// settled sums each phase from the end of its grace.
func settled(seconds []sim.Second) []sim.Second {
	sums := make([]sim.Second, len(seconds)/phaseSeconds)
	for i, s := range seconds {
		if sum := &sums[i/phaseSeconds]; i%phaseSeconds >= graceSeconds {
			sum.Done, sum.Possible, sum.Dials = sum.Done+s.Done, sum.Possible+s.Possible, sum.Dials+s.Dials
			sum.Limit += s.Limit / (phaseSeconds - graceSeconds)
		}
	}
	return sums
}

func scenario(shape sim.Shape, service time.Duration, knees ...int) sim.Scenario {
	return sim.Scenario{
		Server:  sim.Server{Shape: shape, Knees: knees, Phase: phaseSeconds * time.Second, Service: service, Scatter: 0.3},
		MaxOpen: 200, Callers: 300, Wobble: 0.03,
	}
}

func TestReachesNineTenthsOfTheBestFixedSizeWithLittleChurn(t *testing.T) {
	shapes := map[string]sim.Shape{"plateau": sim.Collapse(0), "mild": sim.Collapse(0.3), "steep": sim.Collapse(1), "hump": sim.Hump}
	servers := map[time.Duration][]int{10 * ms: {8, 4}, 50 * ms: {4, 100, 30}, 200 * ms: {100, 50}}
	for name, shape := range shapes {
		for service, knees := range servers {
			for seed, offered := range []float64{0, 1.3} {
				t.Run(fmt.Sprint(name, service, knees, offered), func(t *testing.T) {
					s := scenario(shape, service, knees...)
					s.Offered, s.Seed = offered, uint64(seed)
					for phase, sum := range settled(s.Run()) {
						assert.GreaterOrEqual(t, sum.Done/sum.Possible, 0.9, "phase %d", phase)
						assert.LessOrEqual(t, sum.Limit, 2.5*float64(knees[phase])+4, "phase %d", phase)
						assert.LessOrEqual(t, float64(sum.Dials), 2*sum.Limit+10, "dials in 15 s of phase %d", phase)
					}
				})
			}
		}
	}
}

func TestReachesNineTenthsAtTheExtremes(t *testing.T) {
	even := scenario(sim.Hump, 200*ms, 4)
	even.Scatter = 0.1 // no early finisher shows that the server is alive
	for name, s := range map[string]sim.Scenario{
		"quick queries":                       scenario(sim.Collapse(0.5), ms, 4, 12),
		"the knee falls far":                  scenario(sim.Collapse(0.5), 100*ms, 100, 4),
		"the knee of a hump falls far":        scenario(sim.Hump, 10*ms, 100, 4),
		"a cold start on a small slow server": even,
	} {
		t.Run(name, func(t *testing.T) {
			var done, possible float64
			for s.Seed = range 4 {
				sums := settled(s.Run())
				last := sums[len(sums)-1]
				assert.LessOrEqual(t, last.Limit, 2*float64(s.Knees[len(sums)-1]), "seed %d", s.Seed)
				done, possible = done+last.Done, possible+last.Possible
			}
			assert.GreaterOrEqual(t, done/possible, 0.9)
		})
	}
}

func TestFixedSizesFollowTheModelsCurve(t *testing.T) {
	s := scenario(sim.Collapse(1), 50*ms, 10)
	s.Fixed, s.Wobble = true, 0
	for size, perSecond := range map[int]float64{5: 100, 10: 200, 20: 100} {
		s.MaxOpen = size
		require.InEpsilon(t, perSecond, settled(s.Run())[0].Done/(phaseSeconds-graceSeconds), 0.03, "size %d", size)
	}
}

func TestAnySamplesKeepTheLimitWithinItsBounds(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := autoscale.Sample{Min: rng.IntN(8), Max: 200}
		c := autoscale.New(s)
		var pace int64
		var hold time.Duration
		for range 3000 {
			if rng.IntN(40) == 0 {
				pace, hold = 1<<rng.IntN(8), time.Duration(rng.IntN(3))*ms<<rng.IntN(12)
				s.Waiting, s.Halted = rng.IntN(3)*50, rng.IntN(20) == 0
			}
			if rng.IntN(500) == 0 {
				s.Max = 1 << rng.IntN(9)
			}
			ended := rng.Int64N(pace + 1)
			s.At += autoscale.Period
			s.Busy = max(c.Limit()-rng.IntN(2), 0)
			s.Ended, s.Abandoned, s.Held = s.Ended+ended, s.Abandoned+rng.Int64N(ended+1), s.Held+time.Duration(ended)*hold
			if limit := c.Step(s); limit > s.Max || limit < min(max(s.Min, 1), s.Max) {
				t.Fatalf("seed %d: limit %d after %+v", seed, limit, s)
			}
		}
	}
}
