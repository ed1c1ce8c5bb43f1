package dialect

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

func (s *mysqlSession) Restore(ctx context.Context) error {
	// The transaction goes first: unlocking tables or switching autocommit on would commit it.
	for _, step := range []func(context.Context) error{
		s.rollBack, s.readStash, s.restoreValues, s.restoreDatabase, s.dropObjects, s.releaseLocks,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if s.reread {
		if err := s.readAutocommit(ctx); err != nil {
			return err
		}
	}
	clear(s.changed)
	s.recheck = false
	return s.finish(sqlscan.XA | sqlscan.Role | sqlscan.Unknown)
}

func (s *mysqlSession) rollBack(ctx context.Context) error {
	if s.dirty&sqlscan.XA != 0 {
		return s.finish(sqlscan.XA) // ROLLBACK is refused, and one that is prepared must outlive the session
	}
	if _, ok := s.changed[item{kind: sqlscan.Setting, name: "completion_type"}]; ok {
		s.dirty |= sqlscan.Transaction // a COMMIT may have begun another
	}
	if s.mustRollBack() {
		if err := drivercall.Run(ctx, s.conn, "ROLLBACK AND NO CHAIN NO RELEASE"); err != nil {
			return err
		}
	}
	if s.dirty&sqlscan.TableLock != 0 && s.kept&sqlscan.TableLock == 0 {
		return drivercall.Run(ctx, s.conn, "UNLOCK TABLES")
	}
	return nil
}

// changedOf returns what the lease changed of the given kinds. The order puts max_join_size before sql_big_selects.
func (s *mysqlSession) changedOf(kinds sqlscan.State) []item {
	var items []item
	for it := range s.changed {
		if it.kind&kinds != 0 {
			items = append(items, it)
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.name, b.name) })
	return items
}

// restoreValues puts back every setting and variable, and empties the stash, in one statement.
func (s *mysqlSession) restoreValues(ctx context.Context) error {
	_, recoded := s.changed[item{kind: sqlscan.Setting, name: "character_set_client"}]
	for it := range s.changed {
		if recoded && it.kind != sqlscan.Lock && !isASCII(it.schema+it.name) {
			s.dirty |= sqlscan.Unknown // the same bytes may now be another name
		}
	}
	var assignments []string
	for _, it := range s.changedOf(sqlscan.Setting | sqlscan.Variable) {
		if value, ok := s.baselineValue(it); !ok {
			s.dirty |= sqlscan.Unknown
		} else if value != "" {
			assignments = append(assignments, it.mysqlReference()+"="+value)
		}
	}
	if s.dirty&sqlscan.AutocommitOff != 0 {
		assignments = append(assignments, fmt.Sprintf("@@SESSION.autocommit=%t", !s.manual))
	}
	for i := range s.stash {
		assignments = append(assignments, stashVariable(i)+"=NULL")
	}
	s.stash = nil
	return s.runList(ctx, "SET ", assignments)
}

func (s *mysqlSession) restoreDatabase(ctx context.Context) error {
	if s.dirty&sqlscan.Database == 0 {
		return nil
	}
	name, known := s.saved[currentDatabase]
	if name != "" {
		return drivercall.Run(ctx, s.conn, "USE "+mysqlIdentifier(name))
	}
	// There is no way back to having none.
	row, err := s.readRow(ctx, []string{"DATABASE()"}, 1)
	if err == nil && (!known || row[0] != nil) {
		s.dirty |= sqlscan.Unknown
	}
	return err
}

func (s *mysqlSession) dropObjects(ctx context.Context) error {
	var tables []string
	for _, it := range s.changedOf(sqlscan.TempTable) {
		if it.schema == "" && s.dirty&sqlscan.Database != 0 {
			s.dirty |= sqlscan.Unknown // it is in whichever database was current
		} else {
			tables = append(tables, it.mysqlReference())
		}
	}
	if err := s.runList(ctx, "DROP TEMPORARY TABLE IF EXISTS ", tables); err != nil {
		return err
	}
	for _, it := range s.changedOf(sqlscan.Prepared) {
		err := drivercall.Run(ctx, s.conn, "DEALLOCATE PREPARE "+it.mysqlReference())
		if err != nil && refusalNumber(err) != mysqlUnknownStatement {
			return err
		}
	}
	return nil
}

// releaseLocks releases the lease's named locks and none of the baseline's.
func (s *mysqlSession) releaseLocks(ctx context.Context) error {
	if s.recheck && s.kept&sqlscan.Lock != 0 {
		if err := s.checkKeptLocks(ctx); err != nil {
			return err
		}
	}
	s.strayLocks = s.strayLocks || s.dirty&sqlscan.Lock != 0
	if s.kept&sqlscan.Lock == 0 && s.strayLocks {
		s.strayLocks = false
		return drivercall.Run(ctx, s.conn, "DO RELEASE_ALL_LOCKS()")
	}
	var releases []string
	for _, it := range s.changedOf(sqlscan.Lock) {
		if !it.vague && !s.mayBeKept(it) {
			for range min(s.changed[it], maxItems) {
				releases = append(releases, "RELEASE_LOCK("+mysqlLiteral(it.name)+")")
			}
		}
	}
	return s.runList(ctx, "DO ", releases)
}

func (s *mysqlSession) mayBeKept(lock item) bool {
	for kept := range s.baseline {
		if kept.kind == sqlscan.Lock && kept.vague {
			return true
		}
	}
	return s.shadows(lock)
}

// checkKeptLocks asks which of the baseline's locks are held: GET_LOCK can time out, and anyone can release one.
func (s *mysqlSession) checkKeptLocks(ctx context.Context) error {
	for it := range s.baseline {
		if it.kind != sqlscan.Lock || it.vague {
			continue
		}
		row, err := s.readRow(ctx, []string{"IS_USED_LOCK(" + mysqlLiteral(it.name) + ")<=>CONNECTION_ID()"}, 1)
		if err != nil && refusalNumber(err) == 0 {
			return err
		}
		if err != nil || cell(row[0]) == "0" { // no lock has a name that the server refuses
			delete(s.baseline, it)
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(s.baseline)), func(it item) bool { return it.kind == sqlscan.Lock }) {
		s.kept &^= sqlscan.Lock
	}
	return nil
}

// runList runs a statement that takes a list, unless the list is empty.
func (s *mysqlSession) runList(ctx context.Context, start string, list []string) error {
	if len(list) == 0 {
		return nil
	}
	return drivercall.Run(ctx, s.conn, start+strings.Join(list, ","))
}

func (s *mysqlSession) readRow(ctx context.Context, expressions []string, width int) ([]driver.Value, error) {
	rows, err := drivercall.ReadAll(ctx, s.conn, "SELECT "+strings.Join(expressions, ",")+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != width {
		return nil, fmt.Errorf("%w: the server's answer has the wrong shape", ErrUnrestorable)
	}
	return rows[0], nil
}
