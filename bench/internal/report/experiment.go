package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// Experiment returns the figures and the goals of an experiment's results.
func Experiment(e *lab.Experiment, results ...*result.Result) string {
	var parts []string
	for _, r := range results {
		parts = append(parts, caption(r), figures(e, r), goalTable(goals(e, r)))
	}
	return paragraphs(parts...)
}

func caption(r *result.Result) string {
	text := fmt.Sprintf("Medians of %d rounds", r.Rounds)
	if r.Rounds == 1 {
		text = "One round"
	}
	if r.RoundSeconds > 0 {
		text += " of " + stats.Number(r.RoundSeconds) + " s"
	}
	if r.Server != "" {
		text += " on **" + r.ServerLabel() + "**"
	}
	return text + ":"
}

func figures(e *lab.Experiment, r *result.Result) string {
	t := table{header: []string{"case", "contender"}, labels: 2}
	for _, c := range e.Columns {
		t.header = append(t.header, c.Title)
	}
	for i, row := range r.Rows {
		cells := []string{row.Case, row.Contender}
		if i > 0 && r.Rows[i-1].Case == row.Case {
			cells[0] = ""
		}
		for _, c := range e.Columns {
			cells = append(cells, figure(c, row.Values(c.Figure)))
		}
		t.add(cells...)
	}
	return t.String()
}

func figure(c lab.Column, values []float64) string {
	if len(values) == 0 {
		return ""
	}
	median := stats.Median(values)
	if c.Spread && len(values) > 1 && median != 0 {
		return fmt.Sprintf("%s ±%.0f%%", c.Format(median), 100*stats.Spread(values))
	}
	return c.Format(median)
}

func goals(e *lab.Experiment, r *result.Result) []lab.Goal {
	if e.Goals == nil {
		return nil
	}
	return e.Goals(r)
}

// Measured drops the goals that have no value, which is right only for a run that left trials out on purpose.
func Measured(e *lab.Experiment) *lab.Experiment {
	partial := *e
	partial.Goals = func(r *result.Result) []lab.Goal {
		return slices.DeleteFunc(goals(e, r), func(g lab.Goal) bool { return math.IsNaN(g.Value) })
	}
	return &partial
}

func goalTable(goals []lab.Goal) string {
	t := table{header: []string{"sqlpool", "measured", "goal", "verdict"}, labels: 1}
	for _, g := range goals {
		value, target, verdict := g.Format(g.Value), "", ""
		if math.IsNaN(g.Value) {
			value = "no value"
		}
		if g.Target != (lab.Target{}) {
			target, verdict = g.Target.Relation+" "+g.Format(g.Target.Bound), "**missed**"
			if g.Met() {
				verdict = "met"
			} else if value == g.Format(g.Target.Bound) {
				verdict = "**missed** narrowly"
			}
		}
		t.add(g.What, value, target, verdict)
	}
	return t.String()
}
