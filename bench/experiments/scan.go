package experiments

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/load"
	"github.com/sqlpool/sqlpool/bench/internal/result"
	"github.com/sqlpool/sqlpool/bench/internal/stats"
	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// text is SQL that changes nothing in its session. It is made on demand, since a large one would slow every collection.
type text struct {
	name    string
	dialect *dialect.Dialect
	make    func() string
}

const (
	loopbackCase = "loopback query"
	megabyte     = 1 << 20
	ordinarySQL  = "SELECT name, code FROM accounts WHERE id = ? AND balance >= 0 AND name <> 'closed by its owner' " +
		"AND code BETWEEN 0 AND 9000000000 AND name NOT LIKE '%@example.com' ORDER BY balance DESC, name LIMIT 10"
)

var (
	ordinaryTexts = []text{
		{"200-byte query", dialect.MySQL, func() string { return ordinarySQL }},
		{"the same after a comment", dialect.MySQL, func() string { return "/* app=shop */ " + ordinarySQL }},
	}

	// Each pair is a text and a larger one of the same kind.
	hugeTexts = [][2]text{
		{hugeInsert(4), hugeInsert(64)},
		{nestedComments(62_500), nestedComments(1_000_000)},
	}

	perByteColumn = lab.Column{Figure: "ns_per_byte", Title: "a byte", Format: stats.Nanoseconds}
)

// hugeInsert has semicolons in its strings, so that the scanner has to follow every token.
func hugeInsert(megabytes int) text {
	const row = "(12345, 'it''s a note; and -- not a comment', NULL),"
	return text{fmt.Sprintf("%d MB INSERT", megabytes), dialect.MySQL, func() string {
		return "INSERT INTO notes VALUES " + strings.Repeat(row, megabytes*megabyte/len(row)) + "(0, '', NULL)"
	}}
}

// nestedComments is for PostgreSQL, since MySQL's comments do not nest.
func nestedComments(depth int) text {
	return text{stats.Number(float64(depth)) + " nested comments", dialect.Postgres, func() string {
		return strings.Repeat("/* ", depth) + strings.Repeat("*/ ", depth) + "SELECT 1"
	}}
}

func allTexts() []text {
	texts := slices.Clone(ordinaryTexts)
	for _, pair := range hugeTexts {
		texts = append(texts, pair[:]...)
	}
	return texts
}

func init() {
	lab.Register(lab.Experiment{
		Name: "scan", Title: "Scanning SQL", Servers: []server.Kind{server.MariaDB}, Rounds: 5, Length: 100 * time.Millisecond,
		Run: func(run *lab.Run) error {
			if err := createAccounts(run.Database); err != nil {
				return err
			}
			list := trials(loopbackCase, func(who lab.Contender, r *lab.Round) error { return measureLoopback(who, run.Database, r) }, ours)
			for _, t := range allTexts() {
				list = append(list, lab.Trial{Case: t.name, Contender: ours, Measure: t.measure})
			}
			return run.Compare(list...)
		},
		Columns: []lab.Column{timeColumn, perByteColumn, allocsColumn, bytesColumn},
		Goals:   scanGoals,
	})
}

func scanGoals(r *result.Result) (goals []lab.Goal) {
	for _, t := range ordinaryTexts {
		share := median(r, t.name, ours, timeColumn) / median(r, loopbackCase, ours, timeColumn)
		goals = append(goals,
			lab.Goal{What: within(t.name, "time, of a loopback query"), Value: share, Target: lab.AtMost(0.01), Format: stats.Percent},
			goal(r, t.name, allocsColumn, lab.AtMost(0)))
	}
	for _, pair := range hugeTexts {
		small, large := pair[0].name, pair[1].name
		growth := median(r, large, ours, perByteColumn) / median(r, small, ours, perByteColumn)
		goals = append(goals,
			ratioGoal(within(large, "time a byte, against "+small), growth, lab.AtMost(flat)),
			goal(r, large, bytesColumn, lab.AtMost(4096)))
	}
	return goals
}

func measureLoopback(who lab.Contender, db server.Database, r *lab.Round) error {
	c, err := newConnector(db)
	if err != nil {
		return err
	}
	return withPool(who, c, 1, 1, func(p pool) error {
		tally := load.Loop{Callers: 1, Seed: r.Number}.Burst(r.Length, plainLookups(p, ordinarySQL))
		r.Set(timeColumn.Figure, 1e6*stats.Median(tally.Latencies))
		return tally.Err
	})
}

// scan inspects query n times.
func (t text) scan(query string, n int) error {
	for range n {
		if effects := t.dialect.Inspect(query); effects != nil {
			return fmt.Errorf("%w: ordinary SQL was taken for %s", load.ErrWrongAnswer, effects.Kind())
		}
	}
	return nil
}

func (t text) measure(r *lab.Round) error {
	query := t.make()
	batch := max(1, 100_000/len(query)) // between readings of the clock
	var scans float64
	before, start := load.Used(), time.Now()
	for ; scans == 0 || time.Since(start) < r.Length; scans += float64(batch) {
		if err := t.scan(query, batch); err != nil {
			return err
		}
	}
	each, usage := float64(time.Since(start))/scans, load.Used().Since(before)
	r.Set(timeColumn.Figure, each)
	r.Set(perByteColumn.Figure, each/float64(len(query)))
	setAllocations(r, usage, scans)
	return nil
}
