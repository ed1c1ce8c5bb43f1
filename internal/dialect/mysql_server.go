package dialect

import (
	"context"
	"database/sql/driver"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
)

const (
	mysqlOptionPrevents      = 1290
	mysqlTooManyStatements   = 1461
	mysqlReadOnlyTransaction = 1792
	mysqlReadOnlyMode        = 1836
)

func classifyMySQL(err error) Fault {
	switch refusalNumber(err) {
	case mysqlReadOnlyMode:
		return ServerReadOnly
	case mysqlOptionPrevents: // the message names the option, in any language
		if text := err.Error(); strings.Contains(text, "read-only") || strings.Contains(text, "read_only") {
			return ServerReadOnly
		}
	case mysqlReadOnlyTransaction:
		return TransactionReadOnly
	case mysqlTooManyStatements:
		return TooManyStatements
	}
	return NoFault
}

// The session's max_user_connections is the account's own limit, where it has one.
const (
	mysqlFacts = "VERSION(), @@read_only OR @@innodb_read_only, @@wait_timeout, " +
		"@@max_connections, @@max_user_connections, @@max_prepared_stmt_count"
	mysqlFactCount = 6
)

func surveyMySQL(ctx context.Context, conn driver.Conn, identify bool) (Server, error) {
	columns := mysqlFacts
	if identify {
		columns += ", " + mysqlThreadFacts
	}
	rows, err := drivercall.ReadAll(ctx, conn, "SELECT "+columns+" LIMIT 1")
	switch {
	case refusalNumber(err) != 0 && identify: // the process list is the likeliest thing to be forbidden
		return surveyMySQL(ctx, conn, false)
	case refusalNumber(err) != 0:
		return Server{}, nil // something that only speaks MySQL's protocol
	case err != nil || len(rows) != 1 || len(rows[0]) < mysqlFactCount:
		return Server{}, err
	}
	row := rows[0]
	return Server{
		Known:          true,
		MariaDB:        strings.Contains(cell(row[0]), "MariaDB"),
		ReadOnly:       number(row[1]) != 0,
		IdleLimit:      time.Duration(number(row[2])) * time.Second,
		MaxConnections: number(row[3]),
		LoginLimit:     number(row[4]),
		MaxStatements:  number(row[5]),
		session:        parseMySQLThread(row[mysqlFactCount:]),
	}, nil
}
