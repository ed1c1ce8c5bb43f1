package dialect

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"regexp"
	"time"

	"github.com/sqlpool/sqlpool/internal/drivercall"
	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

// Reuse says when a statement that was prepared for one call may serve another without changing its answer.
type Reuse interface {
	// Allows reports whether statements of this text may be kept at all. It is asked once for each that is.
	Allows(query string, server *Server) bool

	// AppendKey appends what two calls must have in common to share a statement. False means that this one may not.
	AppendKey(dst []byte, query string, args []driver.NamedValue, server *Server) ([]byte, bool)

	// Outdates reports whether running query may make the server prepare kept statements again.
	Outdates(query string) bool

	// MaxAge returns how long a statement may be kept, or 0 for as long as its connection.
	MaxAge(server *Server) time.Duration

	// Count returns how many statements all clients have prepared, if the server will tell.
	Count(ctx context.Context, conn driver.Conn) (count int, known bool, err error)
}

type mysqlReuse struct{}

func (mysqlReuse) Allows(query string, server *Server) bool {
	return MySQLReusable(query, server.MariaDB)
}

func (mysqlReuse) AppendKey(dst []byte, query string, args []driver.NamedValue, server *Server) ([]byte, bool) {
	if len(query) > maxReusedText {
		return dst, false
	}
	dst = binary.LittleEndian.AppendUint16(dst, uint16(len(query))) // so that no text ends in what passes for a shape
	return AppendMySQLShape(append(dst, query...), args, server.MariaDB)
}

var mysqlSchemaWord = regexp.MustCompile(`(?i)(\b|\d)(ALTER|CREATE|DROP|RENAME|TRUNCATE|FLUSH|ANALYZE|OPTIMIZE|REPAIR)\b`)

func (mysqlReuse) Outdates(query string) bool {
	return !sqlscan.IsOneQueryOrWrite(query) && (len(query) > maxReusedText || mysqlSchemaWord.MatchString(query))
}

// mysqlMaxAge bounds how long a statement goes on with the types that it got when another client's DDL,
// which the pool cannot see, made the server prepare it again.
const mysqlMaxAge = 10 * time.Second

func (mysqlReuse) MaxAge(server *Server) time.Duration {
	if server.MariaDB {
		return 0
	}
	return mysqlMaxAge
}

func (mysqlReuse) Count(ctx context.Context, conn driver.Conn) (int, bool, error) {
	rows, err := drivercall.ReadAll(ctx, conn, "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'")
	switch {
	case refusalNumber(err) != 0:
		return 0, false, nil
	case err != nil || len(rows) != 1 || len(rows[0]) != 2:
		return 0, false, err
	}
	return number(rows[0][1]), true, nil
}
