package cachediff

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"os"
	"regexp"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

// openSubject returns the DB under test, which has one connection, and its count of cache hits.
func openSubject(t *testing.T, cfg *mysql.Config, mariaDB bool) (db *sql.DB, hits func() int64) {
	t.Helper()
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		t.Fatal(err)
	}
	keeper := &keepingConnector{Connector: connector, mariaDB: mariaDB, textOnly: os.Getenv("CACHEDIFF_TEXT_ONLY") != ""}
	db = sql.OpenDB(keeper)
	db.SetMaxOpenConns(1)
	return db, func() int64 { return keeper.hits }
}

// keepingConnector makes connections that keep statements by text and shape, or, to show that the test can fail, by text alone.
type keepingConnector struct {
	driver.Connector
	mariaDB, textOnly bool
	hits              int64
}

type mysqlConn interface {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
}

type mysqlStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (k *keepingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := k.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &keepingConn{mysqlConn: conn.(mysqlConn), owner: k, kept: map[string]mysqlStmt{}}, nil
}

type keepingConn struct {
	mysqlConn
	owner *keepingConnector
	kept  map[string]mysqlStmt
}

var flushing = regexp.MustCompile(`^(USE|SET|ALTER|CREATE|DROP|TRUNCATE) `)

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if flushing.MatchString(query) {
		for key := range c.kept {
			c.drop(key)
		}
	}
	if len(args) == 0 {
		return c.mysqlConn.ExecContext(ctx, query, args)
	}
	return runKept(c, query, args, func(s mysqlStmt) (driver.Result, error) { return s.ExecContext(ctx, args) })
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if len(args) == 0 {
		return c.mysqlConn.QueryContext(ctx, query, args)
	}
	return runKept(c, query, args, func(s mysqlStmt) (driver.Rows, error) { return s.QueryContext(ctx, args) })
}

func runKept[T any](c *keepingConn, query string, args []driver.NamedValue, run func(mysqlStmt) (T, error)) (T, error) {
	var none T
	key := query
	if !c.owner.textOnly {
		shaped, ok := dialect.AppendMySQLShape([]byte(query), args, c.owner.mariaDB)
		if !ok || !dialect.MySQLReusable(query, c.owner.mariaDB) {
			return none, driver.ErrSkip
		}
		key = string(shaped)
	}
	stmt, hit := c.kept[key]
	if !hit {
		prepared, err := c.Prepare(query)
		if err != nil {
			return none, err
		}
		stmt = prepared.(mysqlStmt)
		c.kept[key] = stmt
	}
	if stmt.NumInput() != len(args) {
		c.drop(key)
		return none, driver.ErrSkip // database/sql words this error
	}
	if hit {
		c.owner.hits++
	}
	result, err := run(stmt)
	if err != nil {
		c.drop(key)
	}
	return result, err
}

func (c *keepingConn) drop(key string) {
	_ = c.kept[key].Close() // a broken connection fails the next call
	delete(c.kept, key)
}
