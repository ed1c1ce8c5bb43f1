package lab

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// Run is an experiment under way.
type Run struct {
	Database server.Database // empty at first; unset in an experiment without a server

	lab        *Lab
	experiment *Experiment
	length     time.Duration
	result     *result.Result
}

// Trial is one contender in one case.
type Trial struct {
	Case      string
	Contender Contender
	Measure   func(*Round) error
}

// Round is one turn of a Trial, and takes its figures.
type Round struct {
	Number int // 0 for the warm-up. It is the seed, so every trial of a round gets the same input
	Length time.Duration

	sample result.Sample
}

// Set records a figure, unless it is NaN or infinite, as the median of nothing is.
func (r *Round) Set(figure string, value float64) {
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		r.sample.Figures[figure] = value
	}
}

// SetCurve records a curve.
func (r *Round) SetCurve(name string, points []result.Point) { r.sample.Curves[name] = points }

// Compare measures the trials that the Lab selects: a short warm-up of each, then the rounds. Each round has one turn of
// every trial, and starts one further down the list than the last, so that drift and order favour none.
func (r *Run) Compare(trials ...Trial) error {
	return r.interleave(slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool {
		return !r.lab.Cases.MatchString(t.Case) || !r.lab.Contenders.MatchString(t.Contender.Name)
	}))
}

// Calibrate measures a trial that others depend on, whatever the Lab selects, and returns its row.
func (r *Run) Calibrate(t Trial) (result.Row, error) {
	err := r.interleave([]Trial{t})
	return r.result.Row(t.Case, t.Contender.Name), err
}

func (r *Run) interleave(trials []Trial) error {
	rows := make([]result.Row, len(trials))
	for number := 0; number <= r.result.Rounds; number++ {
		for turn := range trials {
			i := (turn + number) % len(trials)
			t := trials[i]
			round := &Round{Number: number, Length: r.length}
			round.sample = result.Sample{Figures: map[string]float64{}, Curves: map[string][]result.Point{}}
			if number == 0 {
				round.Length /= 10
			}
			runtime.GC() // nobody pays for the garbage of the one before
			if err := t.Measure(round); err != nil {
				return fmt.Errorf("%s: %w", t.label(), err)
			}
			if number > 0 {
				rows[i] = result.Row{Case: t.Case, Contender: t.Contender.Name, Samples: append(rows[i].Samples, round.sample)}
			}
			r.showProgress(t, round)
		}
	}
	r.result.Rows = append(r.result.Rows, rows...)
	return nil
}

func (t Trial) label() string { return strings.TrimPrefix(t.Case+": "+t.Contender.Name, ": ") }

func (r *Run) showProgress(t Trial, round *Round) {
	text := "."
	if r.lab.Verbose {
		text = fmt.Sprintf("\n  round %d  %s ", round.Number, t.label())
		for _, c := range r.experiment.Columns {
			if v, ok := round.sample.Figures[c.Figure]; ok {
				text += fmt.Sprintf(" %s=%s", c.Figure, c.Format(v))
			}
		}
	}
	_, _ = fmt.Fprint(r.lab.Progress, text)
}
