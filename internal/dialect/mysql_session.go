package dialect

import (
	"context"
	"database/sql/driver"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// mysqlSession undoes changes by name, since MySQL and MariaDB have no common way to list or reset them.
type mysqlSession struct {
	ledger
	args []driver.NamedValue // of the statement between Before and After

	changed  map[item]int    // by the lease; for a lock, times taken less times released
	baseline map[item]int    // made with keep
	saved    map[item]string // baseline values of settings, as SQL literals, and the database's name
	stash    []item          // values that wait in variables on the server: see save

	manual     bool // the baseline has autocommit off
	reread     bool // manual may be out of date
	incomplete bool // baseline may lack some names
	hidden     bool // the baseline has a prepared statement that may change the session
	strayLocks bool // a lease left locks that can be released only once the baseline's are gone
}

// item names one piece of state.
type item struct {
	kind         sqlscan.State
	schema, name string
	vague        bool // name is an expression, not the name itself
}

// maxItems bounds the names that are remembered for one connection.
const maxItems = 4096

// The server's error numbers.
const (
	mysqlSyntaxError      = 1064
	mysqlUnknownVariable  = 1193
	mysqlGlobalVariable   = 1238
	mysqlUnknownStatement = 1243
)

func newMySQLSession(conn driver.Conn) Session { return &mysqlSession{ledger: ledger{conn: conn}} }

func (s *mysqlSession) ManualCommit() bool { return s.manual }

// Began forgets a kept transaction, which START TRANSACTION commits.
func (s *mysqlSession) Began() {
	s.ledger.Began()
	s.kept &^= begun
}

func (s *mysqlSession) Settle(ctx context.Context) error {
	if err := s.readAutocommit(ctx); err != nil && refusalNumber(err) == 0 {
		return err // a refusal is from something that only speaks MySQL's protocol
	}
	s.kept &^= sqlscan.AutocommitOff
	s.recheck = s.kept&sqlscan.Lock != 0
	return nil
}

func (s *mysqlSession) readAutocommit(ctx context.Context) error {
	rows, err := drivercall.ReadAll(ctx, s.conn, "SELECT @@SESSION.autocommit LIMIT 1")
	if err != nil {
		return err
	}
	off := len(rows) == 1 && len(rows[0]) == 1 && cell(rows[0][0]) == "0"
	if !off {
		s.kept &^= sqlscan.AutocommitOff
	} else if !s.manual {
		s.kept |= sqlscan.AutocommitOff
	}
	s.manual, s.reread = off, false
	return nil
}

func (s *mysqlSession) Before(ctx context.Context, e *sqlscan.Effects, args []driver.NamedValue, keep bool) error {
	s.args = args
	if keep || e.ReadsDiagnostics { // a right answer is worth more than the connection
		return nil
	}
	return s.save(ctx, e)
}

func (s *mysqlSession) After(e *sqlscan.Effects, keep bool, err error) {
	defer func() { s.args = nil }()
	possible := ^sqlscan.State(0)
	if number := refusalNumber(err); number == mysqlSyntaxError && !e.Batch {
		return
	} else if number != 0 && !e.Batch {
		possible = sqlscan.Variable | sqlscan.Lock | sqlscan.Unknown // these take effect as the statement runs
	} else {
		if !keep && err == nil {
			s.kept &^= e.Touches & (sqlscan.Transaction | sqlscan.TableLock) // a new one replaces the old
		}
		s.noteOpen(e, keep, err == nil, !e.Batch || keep && s.manual)
	}
	if keep {
		s.join(e, possible, err == nil)
	} else {
		s.note(e, possible)
	}
	if (e.Touches|e.Removes)&sqlscan.Lock != 0 && s.kept&sqlscan.Lock != 0 {
		s.recheck = true
	}
}

// note records a lease's changes.
func (s *mysqlSession) note(e *sqlscan.Effects, possible sqlscan.State) {
	s.dirty |= e.Touches & possible &^ sqlscan.Open
	if e.Executes && s.hidden || e.MovesTables && (s.dirty|s.kept)&sqlscan.TempTable != 0 {
		s.dirty |= sqlscan.Unknown
	}
	for i := range e.Names {
		n := &e.Names[i]
		if n.Kind&possible == 0 {
			continue
		}
		for _, it := range s.items(n) {
			_, known := s.changed[it]
			switch {
			case len(s.changed) >= maxItems:
				s.dirty |= sqlscan.Unknown
			case n.Kind&(sqlscan.TempTable|sqlscan.Prepared) != 0 && (n.Made && s.incomplete || s.shadows(it)):
				s.dirty |= sqlscan.Unknown // it may have replaced or dropped one of the baseline's
			case n.Made || known:
				s.changed = counted(s.changed, it, n.Net)
			}
		}
	}
}

// shadows reports whether the baseline may hold the same table or statement under this name.
func (s *mysqlSession) shadows(it item) bool {
	for kept := range s.baseline {
		if kept.kind == it.kind && strings.EqualFold(kept.name, it.name) {
			return true
		}
	}
	return false
}

// join adds changes to the baseline.
func (s *mysqlSession) join(e *sqlscan.Effects, possible sqlscan.State, succeeded bool) {
	touches := e.Touches & possible
	if e.Executes && s.hidden {
		touches |= sqlscan.Unknown
	}
	s.kept |= touches & (sqlscan.Lock | sqlscan.TempTable)
	s.hidden = s.hidden || e.HidesStatement
	s.incomplete = s.incomplete || touches&sqlscan.Unknown != 0 || e.MovesTables && s.kept&sqlscan.TempTable != 0
	if touches&(sqlscan.Setting|sqlscan.Database|sqlscan.Unknown) != 0 {
		clear(s.saved)
	}
	if succeeded && touches&sqlscan.AutocommitOff != 0 {
		s.reread, s.recheck = true, true
	}
	if succeeded && e.Ends&sqlscan.Lock != 0 {
		maps.DeleteFunc(s.baseline, func(it item, _ int) bool { return it.vague })
	}
	for i := range e.Names {
		n := &e.Names[i]
		if n.Kind&possible == 0 || !succeeded && !n.Made {
			continue
		}
		for _, it := range s.items(n) {
			switch {
			case n.Kind == sqlscan.Lock && it.vague && succeeded:
				if s.baseline = counted(s.baseline, it, n.Net); s.baseline[it] <= 0 {
					delete(s.baseline, it)
				}
			case n.Kind != sqlscan.Lock && n.Net == 0 && succeeded:
				delete(s.baseline, it)
			case n.Kind != sqlscan.Lock && len(s.baseline) >= maxItems:
				s.incomplete = true
			case n.Made: // whether a named lock is still held is for the server to say
				s.baseline = counted(s.baseline, it, 1)
			}
		}
	}
}

func counted(counts map[item]int, it item, n int) map[item]int {
	if counts == nil {
		counts = map[item]int{}
	}
	counts[it] += n
	return counts
}

// items returns the state that goes by a name.
func (s *mysqlSession) items(n *sqlscan.Name) []item {
	name, exact := n.Resolve(s.args)
	it := item{kind: n.Kind, schema: n.Schema, name: name, vague: !exact}
	switch n.Kind {
	case sqlscan.Lock:
		it.vague = it.vague || !isASCII(name) // its bytes depend on the character set of the moment
	case sqlscan.Variable:
		if isASCII(name) {
			it.name = strings.ToLower(name)
		}
	case sqlscan.Setting:
		it.name = strings.ToLower(name)
		if same, ok := mysqlSynonyms[it.name]; ok {
			it.name = same
		}
		if it.name == "max_join_size" { // setting it sets the other too
			return []item{it, {kind: sqlscan.Setting, name: "sql_big_selects"}}
		}
	default:
	}
	return []item{it}
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// refusalNumber returns the number of an error that the server sent, or zero.
func refusalNumber(err error) uint64 {
	if number := errorField(err, "Number"); number.CanUint() {
		return number.Uint()
	}
	return 0
}
