package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/result"
)

// Results holds results by the name of their experiment.
type Results map[string][]*result.Result

func (rs Results) all(yield func(*lab.Experiment, *result.Result) bool) {
	for _, e := range lab.Experiments() {
		for _, r := range rs[e.Name] {
			if !yield(e, r) {
				return
			}
		}
	}
}

// Goals counts the goals that are met, and lists the others.
func (rs Results) Goals() string {
	var met int
	var missed []string
	for e, r := range rs.all {
		for _, g := range goals(e, r) {
			if g.Met() {
				met++
			} else if g.Target != (lab.Target{}) {
				missed = append(missed, "- "+place(e, r)+": "+g.What)
			}
		}
	}
	count := fmt.Sprintf("%d of %d goals are met.", met, met+len(missed))
	if len(missed) == 0 {
		return count
	}
	return paragraphs(count+" Missed:", strings.Join(missed, "\n"))
}

// System describes each set-up that the results come from.
func (rs Results) System() string {
	var lines []string
	for _, r := range rs.all {
		s := r.System
		line := fmt.Sprintf("- %s: %d cores, %s, %d GiB, %s, %s", r.Date, s.Cores, s.CPU, s.MemoryGiB, s.Platform, s.Go)
		for _, module := range slices.Sorted(maps.Keys(s.Modules)) {
			line += ", " + strings.TrimPrefix(module, "github.com/") + " " + s.Modules[module]
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

// noticeable is the factor by which a peer must lead to be listed.
const noticeable = 1.05

// Slower lists each figure in which the best peer beats sqlpool.
func (rs Results) Slower() string {
	t := table{header: []string{"experiment", "case", "figure", "best peer", "peer", "sqlpool"}, labels: 4}
	for e, r := range rs.all {
		for _, inCase := range r.Cases() {
			for _, c := range e.Columns {
				ours, peer := rivals(r, inCase, c)
				if mine, theirs := ours.Median(c.Figure), peer.Median(c.Figure); beats(c, theirs, mine, noticeable) {
					t.add(place(e, r), inCase, c.Title, peer.Contender, c.Format(theirs), c.Format(mine))
				}
			}
		}
	}
	return t.String()
}

// rivals returns the first of sqlpool's rows in a case, and the row of the peer that is best in a column.
func rivals(r *result.Result, inCase string, c lab.Column) (ours, peer result.Row) {
	for _, row := range r.Rows {
		if row.Case != inCase || len(row.Values(c.Figure)) == 0 {
			continue
		}
		switch role := lab.ContenderNamed(row.Contender).Role; {
		case role == lab.Ours && ours.Contender == "":
			ours = row
		case role == lab.Peer && (peer.Contender == "" || beats(c, row.Median(c.Figure), peer.Median(c.Figure), 1)):
			peer = row
		}
	}
	return ours, peer
}

func beats(c lab.Column, a, b, factor float64) bool {
	return c.Better == lab.Higher && a > b*factor || c.Better == lab.Lower && a*factor < b
}

func place(e *lab.Experiment, r *result.Result) string {
	if len(e.Servers) > 1 {
		return e.Title + ", " + r.ServerLabel()
	}
	return e.Title
}
