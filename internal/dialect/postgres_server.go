package dialect

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

const postgresReadOnlyTransaction = "25006" // on a standby too

func classifyPostgres(err error) Fault {
	if refusalState(err) == postgresReadOnlyTransaction {
		return TransactionReadOnly
	}
	return NoFault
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
