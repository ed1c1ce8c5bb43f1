package experiments

import (
	"slices"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// Columns that several experiments have.
var (
	p50Column   = lab.Column{Figure: "p50_ms", Title: "p50", Format: stats.Milliseconds, Better: lab.Lower}
	p99Column   = lab.Column{Figure: "p99_ms", Title: "p99", Format: stats.Milliseconds, Better: lab.Lower}
	dialsColumn = lab.Column{Figure: "dials", Title: "dials", Format: stats.Number, Better: lab.Lower}
)

func setLatencies(r *lab.Round, millis []float64) {
	r.Set(p50Column.Figure, stats.Percentile(millis, 50))
	r.Set(p99Column.Figure, stats.Percentile(millis, 99))
}

func median(r *result.Result, inCase string, who lab.Contender, c lab.Column) float64 {
	return r.Row(inCase, who.Name).Median(c.Figure)
}

// lead returns how many times better sqlpool's median is than a peer's.
func lead(r *result.Result, inCase string, peer lab.Contender, c lab.Column) float64 {
	if c.Better == lab.Lower {
		return median(r, inCase, peer, c) / median(r, inCase, ours, c)
	}
	return median(r, inCase, ours, c) / median(r, inCase, peer, c)
}

// goal sets a target for one of sqlpool's own figures.
func goal(r *result.Result, inCase string, c lab.Column, target lab.Target) lab.Goal {
	return lab.Goal{What: within(inCase, c.Title), Value: median(r, inCase, ours, c), Target: target, Format: c.Format}
}

func ratioGoal(what string, ratio float64, target lab.Target) lab.Goal {
	return lab.Goal{What: what, Value: ratio, Target: target, Format: stats.Times}
}

func within(inCase, what string) string {
	if inCase == "" {
		return what
	}
	return inCase + ": " + what
}

// only returns a copy of r with the rows that keep accepts.
func only(r *result.Result, keep func(result.Row) bool) *result.Result {
	part := *r
	part.Rows = slices.DeleteFunc(slices.Clone(r.Rows), func(row result.Row) bool { return !keep(row) })
	return &part
}

// largest returns the highest median in a column, as a scale for panels to share.
func largest(results []*result.Result, c lab.Column) float64 {
	var medians []float64
	for _, r := range results {
		for _, row := range r.Rows {
			if values := row.Values(c.Figure); len(values) > 0 {
				medians = append(medians, stats.Median(values))
			}
		}
	}
	return stats.Percentile(medians, 100)
}

// barRow returns a panel for each column, with a bar for each contender in a case.
func barRow(r *result.Result, inCase string, columns ...lab.Column) []chart.Panel {
	var panels []chart.Panel
	for _, c := range columns {
		panels = append(panels, bars(r, inCase, c))
	}
	return panels
}

func bars(r *result.Result, inCase string, c lab.Column) chart.Bars {
	panel := chart.Bars{Title: c.Title, Format: c.Format}
	for _, row := range r.Rows {
		if row.Case == inCase {
			panel.Bars = append(panel.Bars, chart.Bar{Label: row.Contender, Color: lab.ContenderNamed(row.Contender).Color, Value: row.Median(c.Figure)})
		}
	}
	return panel
}

// lines plots a column against another figure, for each contender, over the cases that have both.
func lines(r *result.Result, x, y lab.Column, contenders ...lab.Contender) chart.Lines {
	panel := chart.Lines{Title: y.Title, XLabel: x.Title, XFormat: x.Format, YFormat: y.Format}
	for _, who := range contenders {
		line := chart.Line{Label: who.Name, Color: who.Color}
		for _, row := range r.Rows {
			if row.Contender == who.Name && len(row.Values(x.Figure)) > 0 && len(row.Values(y.Figure)) > 0 {
				line.Points = append(line.Points, result.Point{X: row.Median(x.Figure), Y: row.Median(y.Figure)})
			}
		}
		panel.Lines = append(panel.Lines, line)
	}
	return panel
}

// oneChart is the Charts of an experiment that has one result, and one row of panels.
func oneChart(name, title, subtitle string, panels func(*result.Result) []chart.Panel) func([]*result.Result) []chart.Chart {
	return func(results []*result.Result) []chart.Chart {
		r, text := results[0], subtitle
		if r.Server != "" {
			text += ", " + r.ServerLabel()
		}
		return []chart.Chart{{Name: name, Title: title, Subtitle: text, Rows: [][]chart.Panel{panels(r)}}}
	}
}
