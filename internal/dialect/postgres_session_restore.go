package dialect

import (
	"context"
	"slices"
	"strings"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// postgresSweeps remove every object of a kind. There is none for prepared statements, which the driver has too.
var postgresSweeps = []struct {
	kind      sqlscan.State
	statement string
}{
	{sqlscan.Cursor, "CLOSE ALL"},
	{sqlscan.Listener, "UNLISTEN *"},
	{sqlscan.Lock, "SELECT pg_catalog.pg_advisory_unlock_all()"},
	{sqlscan.TempTable, "DISCARD TEMP"},
}

func (s *postgresSession) Restore(ctx context.Context) error {
	if s.InTransaction() {
		return s.finish(sqlscan.Unknown)
	}
	var batch []string
	if s.mustRollBack() {
		batch = append(batch, "ROLLBACK")
	}
	if s.blind && s.dirty&^sqlscan.Transaction != 0 {
		s.dirty = sqlscan.Unknown
		clear(s.changed)
	}
	batch = append(batch, s.resets()...)
	remaining := s.dirty & postgresObjects
	for _, sweep := range postgresSweeps {
		if remaining&^s.baseline.kinds&sweep.kind != 0 {
			batch = append(batch, sweep.statement)
			remaining &^= sweep.kind
		}
	}
	if err := s.runBatch(ctx, batch); err != nil {
		return err
	}
	if err := s.checkCustom(ctx); err != nil {
		return err
	}
	if err := s.removeExtras(ctx, remaining); err != nil {
		return err
	}
	clear(s.changed)
	if s.recheck {
		if err := s.readBaseline(ctx); err != nil {
			return err
		}
	}
	return s.finish(sqlscan.Unknown)
}

// resets returns the statements that put the lease's settings back.
func (s *postgresSession) resets() []string {
	var first, rest []string
	for it := range s.changed {
		switch it.name {
		case postgresUser, postgresRole:
			s.dirty |= sqlscan.Role
		case "statement_timeout": // or it would apply to the rest
			first = append(first, s.reset(it.name))
		case "transaction_isolation", "transaction_read_only", "transaction_deferrable", "seed":
		default:
			rest = append(rest, s.reset(it.name))
		}
	}
	if s.dirty&sqlscan.Role != 0 { // the others may need the baseline's privileges
		first = append(first, s.reset(postgresUser), s.reset(postgresRole))
	}
	slices.Sort(rest)
	return append(first, rest...)
}

func (s *postgresSession) reset(setting string) string {
	value, ok := s.baseline.settings[setting]
	if !ok {
		return "RESET " + postgresIdentifier(setting)
	}
	return "SELECT pg_catalog.set_config(" + postgresLiteral(setting) + "," + postgresLiteral(value) + ",false)"
}

// checkCustom makes sure that RESET gave each custom setting the value that it had. That value is not simply
// written back, since it may have come from the lease itself, by SET LOCAL or through a function.
func (s *postgresSession) checkCustom(ctx context.Context) error {
	for it := range s.changed {
		if s.found[it.name] == "" {
			continue
		}
		had := s.found[it.name]
		rows, err := drivercall.ReadAll(ctx, s.conn, currentSetting(it.name))
		if err != nil {
			return err
		}
		if s.found[it.name] = ""; firstCell(rows) != had {
			s.dirty |= sqlscan.Unknown
		}
	}
	return nil
}

// maxUnlocks bounds the rounds of unlocking: a lock must be released as often as it was taken, and that is not listed.
const maxUnlocks = 64

// removeExtras removes the objects of the given kinds that the baseline lacks.
func (s *postgresSession) removeExtras(ctx context.Context, kinds sqlscan.State) error {
	for round := 0; kinds != 0; round++ {
		if round == maxUnlocks {
			s.dirty |= sqlscan.Unknown
			return nil
		}
		now, err := s.snapshot(ctx, kinds)
		if err != nil {
			return err
		}
		s.noteMissing(kinds, now)
		var batch []string
		kinds = 0
		for object := range now.objects {
			if !s.baseline.objects[object] {
				batch = append(batch, object.undo)
				kinds |= object.kind & sqlscan.Lock
			}
		}
		if err := s.runBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// noteMissing deals with what the lease took from the baseline. Releasing a lock is its right.
func (s *postgresSession) noteMissing(kinds sqlscan.State, now postgresSnapshot) {
	for object := range s.baseline.objects {
		switch {
		case object.kind&kinds == 0 || now.objects[object]:
		case object.kind == sqlscan.Lock:
			s.recheck = true
		default:
			s.dirty |= sqlscan.Unknown
		}
	}
}

func (s *postgresSession) runBatch(ctx context.Context, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	return drivercall.Run(ctx, s.conn, strings.Join(statements, ";"))
}
