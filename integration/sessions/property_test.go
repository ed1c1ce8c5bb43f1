package sessions

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/dialect"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// grammar makes texts in which statements that change the session are sometimes code and sometimes not.
type grammar struct {
	modes    []string // each changes how the server splits text
	changes  []string
	wrappers []string // § stands for a statement
	gaps     []string
	noise    []string
	state    string
}

var mysqlGrammar = grammar{
	modes: []string{"SET sql_mode = ''", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SET sql_mode = 'ANSI_QUOTES'"},
	changes: []string{"SET @a = 1", "SELECT @b := 2", "SELECT 3 INTO @a", "SET SESSION div_precision_increment = 9", "SET @@unique_checks = 0",
		"USE information_schema", "DO GET_LOCK ( 'p' , 0 )", "SET NAMES latin1", "SET autocommit = 0", "SELECT 1", "SELECT @a = 1"},
	wrappers: []string{"§", "§", "§; §", "SELECT '§'", `SELECT 1 AS "§"`, "SELECT 1 AS `§`", "/* § */ DO 1", "/*! § */", "/*!40101 § */", "/*!80000 § */",
		"/*M! § */", "/*!99999 § */ §", "DO 1 -- ; §", "DO 1 #; §\n", "DO 1 --1; §", `SELECT 'a\'; §; -- '`, `SELECT 'a\\'; §`, `SELECT 1 "a\"; §; -- "`,
		`SELECT 'a\'', 1 "a\"; §; -- "`, "SELECT 'a''; §'", "/* /* */ §"},
	gaps:  []string{" ", " ", " ", "\n", "\t", "/**/", " -- '\n", "#\"\n", ""},
	noise: []string{"'", `"`, "`", `\`, ";", "/*", "*/", "--", "#", "\n", "@", "(", ")"},
	state: "SELECT @a, @b, @@div_precision_increment, @@unique_checks, DATABASE(), IS_USED_LOCK('p') <=> CONNECTION_ID(), @@character_set_client, @@autocommit",
}

var postgresGrammar = grammar{
	modes: []string{"SET standard_conforming_strings = on", "SET standard_conforming_strings = off"},
	changes: []string{"SET work_mem = 1024", "SET SESSION app.a TO 1", "SELECT set_config ( 'app.a' , '2' , false )", "SET LOCAL work_mem = 2048", "LISTEN c",
		"SELECT pg_advisory_lock ( pg_backend_pid() )", "CREATE TEMP TABLE x ( )", "SELECT 1 INTO TEMP y", "SELECT set_config ( 'app.a' , '3' , true )", "SELECT 1"},
	wrappers: []string{"§", "§", "§; §", "SELECT '§'", `SELECT 1 AS "§"`, "SELECT $$§$$", "SELECT $a$ $$; §; $a$", "SELECT 1 a$$; §; --$$", "/* § */ SELECT 1",
		"/* /* */ § */ §", "SELECT 1 --; §", "SELECT 1 --\r; §", `SELECT 'a\'; §; -- '`, `SELECT E'a\'; §; -- '`, `SELECT E'a\\'; §`, "DO $d$ BEGIN §; END $d$", "BEGIN; §; COMMIT"},
	gaps:  []string{" ", " ", " ", "\n", "\t", "/**/", " -- '\n", "/*/**/*/", ""},
	noise: []string{"'", `"`, "$$", `\`, ";", "/*", "*/", "--", "\n", "E", "(", ")"},
	state: `SELECT current_setting('work_mem'), coalesce(current_setting('app.a', true), ''), (SELECT count(*) FROM pg_listening_channels()),
		(` + countLocks + `), to_regclass('x')::text, to_regclass('y')::text`,
}

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }

func (g *grammar) text(r *rand.Rand, depth int) string {
	if depth == 0 {
		var b strings.Builder
		for word := range strings.FieldsSeq(pick(r, g.changes)) {
			b.WriteString(pick(r, []string{word, strings.ToLower(word)}) + pick(r, g.gaps))
		}
		return b.String()
	}
	text := pick(r, g.wrappers)
	for strings.Contains(text, "§") {
		text = strings.Replace(text, "§", g.text(r, r.IntN(depth)), 1)
	}
	if at := r.IntN(4 * len(text)); at < len(text) {
		text = text[:at] + pick(r, g.noise) + text[at:]
	}
	return text
}

// Whatever the scanner calls clean changes nothing, and whatever else is sent does not reach the next borrower.
func TestRandomTextNeverLeaks(t *testing.T) {
	server.EachTarget(t, func(t *testing.T, d server.Database) {
		g, inspect, dsn := &postgresGrammar, dialect.Postgres.Inspect, d.DSN()
		if d.Driver == "mysql" {
			g, inspect, dsn = &mysqlGrammar, dialect.MySQL.Inspect, d.DSN("multiStatements=true")
		}
		r := rand.New(rand.NewPCG(1, 2))
		s := open(t, d, dsn)
		want := s.next(g.state)
		require.NotContains(t, want, "error")
		clean, changed := 0, 0
		for range 1000 {
			text, mode := g.text(r, 2), pick(r, g.modes)
			s.with(func(q querier) {
				run(t, q, mode)
				_, err := q.ExecContext(t.Context(), text)
				same := answer(t, q, g.state) == want
				if inspect(text) == nil {
					require.True(t, same, "called clean after %s: %q", mode, text)
					if err == nil {
						clean++
					}
				} else if !same {
					changed++
				}
			})
			require.Equal(t, want, s.next(g.state), "after %s: %q", mode, text)
		}
		assert.Greater(t, min(clean, changed), 50, "too few texts ran: %d clean, %d that changed the session", clean, changed)
	})
}
