// Package lab defines what an experiment is, and runs one: its servers, its warm-up and its interleaved rounds.
package lab

import (
	"cmp"
	"slices"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/chart"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// Experiment is one question, with the way to measure it and to present the answer.
type Experiment struct {
	Name    string        // selects it, and names its results and its block in the document
	Title   string        // its heading in the document
	Servers []server.Kind // it runs once on each, or once without a server
	Rounds  int
	Length  time.Duration // of a round; 0 where a round is a fixed piece of work

	// Last puts it after the others. The runtime never frees a goroutine's record, so an experiment that starts
	// very many changes the cost of garbage collection for all that follow.
	Last bool

	Run func(*Run) error

	Columns []Column
	Goals   func(*result.Result) []Goal          // optional
	Charts  func([]*result.Result) []chart.Chart // optional; takes one result for each server
}

// Column is a figure that an experiment's table shows.
type Column struct {
	Figure string
	Title  string
	Format stats.Format
	Better Direction // if set, a peer's lead in this figure is listed where sqlpool is slower
	Spread bool      // show how far the rounds differ
}

// Direction says which way a figure is better.
type Direction int

// The directions.
const (
	Higher Direction = iota + 1
	Lower
)

var experiments []*Experiment

// Register adds an experiment. Each file of experiments calls it from init.
func Register(e Experiment) { experiments = append(experiments, &e) }

// Experiments lists the registered experiments in the order in which they run.
func Experiments() []*Experiment {
	place := map[bool]int{true: 1}
	return slices.SortedFunc(slices.Values(experiments), func(a, b *Experiment) int {
		return cmp.Or(place[a.Last]-place[b.Last], cmp.Compare(a.Name, b.Name))
	})
}
