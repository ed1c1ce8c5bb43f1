package lab

import "github.com/sqlpool/sqlpool/bench/internal/stats"

// Goal is a measured value beside what it should reach.
type Goal struct {
	What   string
	Value  float64 // NaN if it was not measured
	Target Target
	Format stats.Format
}

// Target is a bound. The zero Target sets none, for a value that is only reported.
type Target struct {
	Relation string
	Bound    float64
}

// AtLeast is met by bound and anything above it.
func AtLeast(bound float64) Target { return Target{"≥", bound} }

// Above is met by anything above bound.
func Above(bound float64) Target { return Target{">", bound} }

// AtMost is met by bound and anything below it.
func AtMost(bound float64) Target { return Target{"≤", bound} }

// Met reports whether the unrounded value reaches the target.
func (g Goal) Met() bool {
	switch g.Target.Relation {
	case "≥":
		return g.Value >= g.Target.Bound
	case ">":
		return g.Value > g.Target.Bound
	case "≤":
		return g.Value <= g.Target.Bound
	}
	return false
}
