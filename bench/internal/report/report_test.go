package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

func TestRewriteTouchesOnlyItsBlock(t *testing.T) {
	const other = "\n<!-- begin ab -->\nkept\n<!-- end ab -->\n"
	doc := "intro\n<!-- begin a -->\nold\n<!-- end a -->" + other
	for range 2 {
		var err error
		doc, err = Rewrite(doc, "a", "A", "$1 new")
		require.NoError(t, err)
		assert.Equal(t, "intro\n<!-- begin a -->\n\n$1 new\n\n<!-- end a -->"+other, doc)
	}
}

func TestRewriteAddsAMissingBlock(t *testing.T) {
	doc, err := Rewrite("intro\n", "a", "A", "new")
	require.NoError(t, err)
	assert.Equal(t, "intro\n\n## A\n\n<!-- begin a -->\n\nnew\n\n<!-- end a -->\n", doc)
}

func TestRewriteRefusesBrokenMarkers(t *testing.T) {
	for _, doc := range []string{
		"<!-- begin a -->",
		"<!-- end a --> <!-- begin a -->",
		"<!-- begin a --> <!-- end a --> <!-- begin a --> <!-- end a -->",
		"<!-- begin a --> <!-- begin b --> <!-- end b --> <!-- end a -->",
	} {
		_, err := Rewrite(doc, "a", "A", "new")
		assert.Error(t, err, doc)
	}
}

func TestVerdictsAndLossesFollowTheMedians(t *testing.T) {
	row := func(name string, role lab.Role, rates ...float64) result.Row {
		r := result.Row{Contender: lab.NewContender(name, 0, role).Name}
		for _, rate := range rates {
			r.Samples = append(r.Samples, result.Sample{Figures: map[string]float64{"rate": rate}})
		}
		return r
	}
	r := &result.Result{Rounds: 3, Rows: []result.Row{
		row("ours", lab.Ours, 90, 100, 130), row("slow", lab.Peer, 50), row("fast", lab.Peer, 125), row("bound", lab.Yardstick, 200),
	}}
	e := lab.Experiment{
		Name: "race", Title: "Race",
		Columns: []lab.Column{{Figure: "rate", Title: "rate", Format: stats.Number, Better: lab.Higher, Spread: true}},
		Goals: func(r *result.Result) (goals []lab.Goal) {
			for _, peer := range []string{"slow", "fast", "absent"} {
				ratio := r.Row("", "ours").Median("rate") / r.Row("", peer).Median("rate")
				goals = append(goals, lab.Goal{What: peer, Value: ratio, Target: lab.AtLeast(2), Format: stats.Times})
			}
			return goals
		},
	}
	lab.Register(e)

	assert.Equal(t, `Medians of 3 rounds:

| contender |     rate |
| --------- | -------: |
| ours      | 100 ±20% |
| slow      |       50 |
| fast      |      125 |
| bound     |      200 |

| sqlpool | measured | goal |    verdict |
| ------- | -------: | ---: | ---------: |
| slow    |       2× | ≥ 2× |        met |
| fast    |     0.8× | ≥ 2× | **missed** |
| absent  | no value | ≥ 2× | **missed** |`, Experiment(&e, r))

	results := Results{"race": {r}}
	assert.Equal(t, "1 of 3 goals are met. Missed:\n\n- Race: fast\n- Race: absent", results.Goals())
	assert.Contains(t, results.Slower(), "| Race       | rate   | fast      |  125 |     100 |")
}
