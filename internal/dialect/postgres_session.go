package dialect

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// postgresSession resets settings by name, and everything else by comparison with the server's own lists.
//
// It never sends RESET ALL. No catalog lists custom settings such as app.tenant, so one that a driver's connect
// hook had set would be lost.
type postgresSession struct {
	ledger
	args []driver.NamedValue // of the statement between Before and After

	baseline postgresSnapshot
	changed  map[item]int      // the settings that the lease changed
	custom   map[item]int      // the custom settings made with keep
	found    map[string]string // other custom settings, as they were before a lease changed them; "" if RESET is right

	blind  bool // the server would not say what the baseline is
	hidden bool // the baseline has a prepared statement that may change the session
}

func newPostgresSession(conn driver.Conn) Session {
	return &postgresSession{ledger: ledger{conn: conn}}
}

func (s *postgresSession) Settle(ctx context.Context) error {
	if s.recheck = true; s.InTransaction() {
		return nil
	}
	return s.readBaseline(ctx)
}

// Dirty waits for a kept transaction to end before the baseline is read again, since it may yet roll back.
func (s *postgresSession) Dirty() bool {
	return s.dirty != 0 || s.driverTx || s.recheck && !s.InTransaction()
}

func (s *postgresSession) Before(ctx context.Context, e *sqlscan.Effects, args []driver.NamedValue, keep bool) error {
	s.args = args
	if keep || s.InTransaction() {
		return nil
	}
	if s.recheck && e.Touches&^sqlscan.Transaction != 0 { // a kept transaction ended during this lease
		if s.mustRollBack() {
			s.dirty |= sqlscan.Unknown
		} else if err := s.readBaseline(ctx); err != nil {
			return err
		}
	}
	for _, name := range s.settings(e) {
		_, known := s.baseline.settings[name]
		_, found := s.found[name]
		if isCustom(name) && !known && !found && s.changed[item{name: name}] == 0 {
			if err := s.findCustom(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *postgresSession) After(e *sqlscan.Effects, keep bool, err error) {
	defer func() { s.args = nil }()
	touches, removes := e.Touches, e.Removes
	if e.Executes && s.hidden {
		touches |= sqlscan.Unknown
	}
	if refusalState(err) != "" && (touches|removes)&sqlscan.Transaction == 0 {
		touches &= sqlscan.Lock | sqlscan.Prepared | sqlscan.Unknown // the rest was rolled back
	}
	keep = keep || s.InTransaction() // what happens in a kept transaction cannot be undone apart from it
	s.noteOpen(e, keep, err == nil, !e.Batch)
	touches &^= sqlscan.Open
	removes &= s.baseline.kinds | s.kept&sqlscan.Lock

	if keep {
		s.kept |= touches & sqlscan.Lock
		s.hidden = s.hidden || e.HidesStatement
		s.recheck = s.recheck || touches|removes != 0
	} else {
		s.dirty |= touches | removes
	}
	if touches&sqlscan.Setting == 0 {
		return
	}
	for _, name := range s.settings(e) {
		switch {
		case !keep && (name == "" || len(s.changed) >= maxItems):
			s.dirty |= sqlscan.Unknown
		case !keep:
			s.changed = counted(s.changed, item{name: name}, 1)
		case isCustom(name) && len(s.custom) < maxItems:
			s.custom = counted(s.custom, item{name: name}, 1)
		}
	}
}

// settings lists the settings that e changes. One whose name cannot be worked out is "".
func (s *postgresSession) settings(e *sqlscan.Effects) []string {
	var names []string
	for i := range e.Names {
		if n := &e.Names[i]; n.Kind == sqlscan.Setting {
			name, exact := n.Resolve(s.args)
			if !exact {
				name = ""
			} else if isASCII(name) {
				name = strings.ToLower(name)
			}
			names = append(names, name)
		}
	}
	return names
}

func isCustom(setting string) bool { return strings.Contains(setting, ".") }

const postgresNoTransaction = "25P01"

// findCustom reads a custom setting that may have been set where the pool could not see.
func (s *postgresSession) findCustom(ctx context.Context, name string) error {
	query := currentSetting(name)
	guarded := s.mustRollBack()
	if guarded {
		// A SELECT would fix the transaction's snapshot and isolation level. SHOW does not, but it can fail.
		switch err := drivercall.Run(ctx, s.conn, "SAVEPOINT sqlpool"); {
		case err == nil:
			query = "SHOW " + postgresIdentifier(name)
		case refusalState(err) == postgresNoTransaction:
			guarded = false
		default:
			return unlessRefused(err) // it is aborted, as the borrower is about to hear
		}
	}
	rows, err := drivercall.ReadAll(ctx, s.conn, query)
	if unlessRefused(err) != nil {
		return err
	}
	if s.found == nil || len(s.found) >= maxItems {
		s.found = map[string]string{}
	}
	s.found[name] = firstCell(rows)
	if guarded {
		return drivercall.Run(ctx, s.conn, "ROLLBACK TO sqlpool; RELEASE sqlpool")
	}
	return nil
}

func currentSetting(name string) string {
	return "SELECT pg_catalog.current_setting(" + postgresLiteral(name) + ",true)"
}

func firstCell(rows [][]driver.Value) string {
	if len(rows) == 0 || len(rows[0]) == 0 {
		return ""
	}
	return cell(rows[0][0])
}

// refusalState returns the code of an error that the server sent, or "".
func refusalState(err error) string {
	if err == nil {
		return ""
	}
	var refusal interface{ SQLState() string }
	if errors.As(err, &refusal) {
		return refusal.SQLState()
	}
	return ""
}

// unlessRefused drops an error after which the connection still works.
func unlessRefused(err error) error {
	if state := refusalState(err); state != "" && !strings.HasPrefix(state, "57") && !strings.HasPrefix(state, "08") {
		return nil
	}
	return err
}

func postgresIdentifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// postgresLiteral means the same under every escape mode and client encoding.
func postgresLiteral(value string) string {
	return fmt.Sprintf("pg_catalog.convert_from(pg_catalog.decode('%x','hex'),'UTF8')", value)
}
