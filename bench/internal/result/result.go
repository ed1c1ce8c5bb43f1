// Package result holds raw measurements and keeps them on disk.
package result

import (
	"math"
	"slices"

	"github.com/sqlpool/sqlpool/bench/internal/stats"
)

// Result is one run of one experiment, on one server or on none.
type Result struct {
	Experiment    string  `json:"experiment"`
	Server        string  `json:"server,omitempty"`
	ServerVersion string  `json:"server_version,omitempty"`
	Date          string  `json:"date"`
	System        System  `json:"system"`
	Rounds        int     `json:"rounds"`
	RoundSeconds  float64 `json:"round_seconds,omitempty"` // 0 where a round is a fixed piece of work
	Rows          []Row   `json:"rows"`
}

// Row is every round of one contender in one case.
type Row struct {
	Case      string   `json:"case,omitempty"`
	Contender string   `json:"contender"`
	Samples   []Sample `json:"rounds"`
}

// Sample is what one round measured.
type Sample struct {
	Figures map[string]float64 `json:"figures"`
	Curves  map[string][]Point `json:"curves,omitempty"`
}

// Point is one point of a curve.
type Point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// Row returns a contender's row in a case, which is empty if it was not measured.
func (r *Result) Row(inCase, contender string) Row {
	for _, row := range r.Rows {
		if row.Case == inCase && row.Contender == contender {
			return row
		}
	}
	return Row{}
}

// Cases lists the cases in the order of their rows.
func (r *Result) Cases() []string {
	var cases []string
	for _, row := range r.Rows {
		if !slices.Contains(cases, row.Case) {
			cases = append(cases, row.Case)
		}
	}
	return cases
}

// ServerLabel names the server and its version, or is empty.
func (r *Result) ServerLabel() string {
	if r.Server == "" {
		return ""
	}
	return map[string]string{"mariadb": "MariaDB", "mysql": "MySQL", "postgres": "PostgreSQL"}[r.Server] + " " + r.ServerVersion
}

// Values returns a figure from each round that has it.
func (r Row) Values(figure string) []float64 {
	var values []float64
	for _, s := range r.Samples {
		if v, ok := s.Figures[figure]; ok {
			values = append(values, v)
		}
	}
	return values
}

// Median returns a figure's median over the rounds, or NaN.
func (r Row) Median(figure string) float64 { return stats.Median(r.Values(figure)) }

// Curve returns a curve from the round in which a figure is nearest to its median.
func (r Row) Curve(name, figure string) []Point {
	var curve []Point
	median, nearest := r.Median(figure), math.Inf(1)
	for _, s := range r.Samples {
		if distance := math.Abs(s.Figures[figure] - median); distance < nearest {
			curve, nearest = s.Curves[name], distance
		}
	}
	return curve
}
