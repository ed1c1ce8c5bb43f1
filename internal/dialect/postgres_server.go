package dialect

import (
	"context"
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

const (
	postgresReadOnlyTransaction = "25006" // on a standby too
	postgresNotSupported        = "0A000"
)

func classifyPostgres(err error) Fault {
	switch refusalState(err) {
	case postgresReadOnlyTransaction:
		return TransactionReadOnly
	case postgresNotSupported:
		// A standby's answer to BEGIN READ WRITE, which is how lib/pq begins. The message may be in any language.
		if refusalRoutine(err) == "call_bool_check_hook" {
			return ServerReadOnly
		}
	}
	return NoFault
}

// refusalRoutine returns the name of the server's function that raised err. Neither driver has a method for it.
func refusalRoutine(err error) string {
	if routine := errorField(err, "Routine"); routine.Kind() == reflect.String {
		return routine.String()
	}
	return ""
}

// Reserved slots are not ours to use. A setting that this version lacks counts as 0, and a limit of -1 is none.
const (
	postgresFacts = `SELECT
 (pg_catalog.current_setting('transaction_read_only') = 'on')::int,
 (SELECT setting FROM pg_catalog.pg_settings WHERE name = 'idle_session_timeout'),
 pg_catalog.current_setting('max_connections')::int - pg_catalog.current_setting('superuser_reserved_connections')::int
  - COALESCE(pg_catalog.current_setting('reserved_connections', true)::int, 0),
 (SELECT rolconnlimit FROM pg_catalog.pg_roles WHERE rolname = session_user AND NOT rolsuper),
 (SELECT datconnlimit FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())`
	postgresFactCount = 5
)

func surveyPostgres(ctx context.Context, conn driver.Conn, _ bool) (Server, error) {
	rows, err := drivercall.ReadAll(ctx, conn, postgresFacts)
	if err != nil || len(rows) != 1 || len(rows[0]) != postgresFactCount {
		return Server{}, unlessRefused(err)
	}
	row := rows[0]
	return Server{
		Known:          true,
		ReadOnly:       number(row[0]) != 0,
		IdleLimit:      time.Duration(number(row[1])) * time.Millisecond,
		MaxConnections: accountLimit(accountLimit(number(row[2]), number(row[3])), number(row[4])),
	}, nil
}
