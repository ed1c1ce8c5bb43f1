package dialect

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// postgresSnapshot is what a session holds at one moment.
type postgresSnapshot struct {
	settings map[string]string // those that RESET would not bring back
	objects  map[postgresObject]bool
	kinds    sqlscan.State // of the objects
}

type postgresObject struct {
	kind     sqlscan.State
	undo     string // the statement that removes it, quoted by the server
	identity string // tells it from a later one of the same name
}

// postgresLists has, for each kind of object, a query for the undo and identity of each.
var postgresLists = []struct {
	kind  sqlscan.State
	query string
}{
	{sqlscan.Listener, `'UNLISTEN '||pg_catalog.quote_ident(c),'' FROM pg_catalog.pg_listening_channels() c`},
	{sqlscan.Cursor, `'CLOSE '||pg_catalog.quote_ident(name),pg_catalog.date_part('epoch',creation_time)::text
		FROM pg_catalog.pg_cursors WHERE is_holdable`},
	{sqlscan.Prepared, `'DEALLOCATE '||pg_catalog.quote_ident(name),statement FROM pg_catalog.pg_prepared_statements WHERE from_sql`},
	{sqlscan.TempTable, `'DROP '||o.type||' IF EXISTS '||o.identity||' CASCADE',objid::text
		FROM pg_catalog.pg_depend,pg_catalog.pg_identify_object(classid,objid,0) o
		WHERE refclassid='pg_catalog.pg_namespace'::regclass AND refobjid=pg_catalog.pg_my_temp_schema()`},
	{sqlscan.Lock, `'SELECT pg_catalog.pg_advisory_unlock'||CASE mode WHEN 'ShareLock' THEN '_shared(' ELSE '(' END||
		CASE objsubid WHEN 1 THEN (classid::int8<<32|objid::int8)::text ELSE classid::int4::text||','||objid::int4::text END||')',''
		FROM pg_catalog.pg_locks WHERE locktype='advisory' AND pid=pg_catalog.pg_backend_pid()`},
}

const postgresObjects = sqlscan.Listener | sqlscan.Cursor | sqlscan.Prepared | sqlscan.TempTable | sqlscan.Lock

// The settings that say who the session acts as. Setting the first resets the second.
const (
	postgresUser = "session_authorization"
	postgresRole = "role"
)

// snapshot reads the given kinds of state in one round trip.
func (s *postgresSession) snapshot(ctx context.Context, kinds sqlscan.State) (postgresSnapshot, error) {
	var parts []string
	if kinds&sqlscan.Setting != 0 {
		names := "('" + postgresUser + "'),('" + postgresRole + "')"
		for it := range s.custom {
			names += ",(" + postgresLiteral(it.name) + ")"
		}
		parts = append(parts, fmt.Sprintf(`SELECT %d,n,pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_setting(n,true),'UTF8'),'hex')
			FROM (SELECT pg_catalog.lower(name COLLATE "C") FROM pg_catalog.pg_settings WHERE source='session' UNION ALL VALUES %s) s(n)`,
			sqlscan.Setting, names))
	}
	for _, list := range postgresLists {
		if kinds&list.kind != 0 {
			parts = append(parts, fmt.Sprintf("SELECT %d,%s", list.kind, list.query))
		}
	}
	rows, err := drivercall.ReadAll(ctx, s.conn, strings.Join(parts, " UNION ALL "))
	now := postgresSnapshot{settings: map[string]string{}}
	for _, row := range rows {
		if len(row) != 3 || row[2] == nil {
			continue
		}
		kind, _ := row[0].(int64)
		object := postgresObject{sqlscan.State(kind), cell(row[1]), cell(row[2])} //nolint:gosec // one of our own constants
		if object.kind == sqlscan.Setting {
			value, _ := hex.DecodeString(object.identity) // the server encoded it
			now.settings[object.undo] = string(value)
			continue
		}
		if now.objects == nil {
			now.objects = map[postgresObject]bool{}
		}
		now.objects[object] = true
		now.kinds |= object.kind
	}
	return now, err
}

// readBaseline takes the session as it stands for the baseline.
func (s *postgresSession) readBaseline(ctx context.Context) error {
	now, err := s.snapshot(ctx, sqlscan.Setting|postgresObjects)
	if unlessRefused(err) != nil {
		return err
	}
	// Not every server that speaks PostgreSQL's protocol has its catalogs.
	if s.blind, s.recheck, s.found = err != nil, false, nil; !s.blind {
		s.baseline = now
		s.kept = s.kept&^sqlscan.Lock | now.kinds&sqlscan.Lock
	}
	return nil
}
