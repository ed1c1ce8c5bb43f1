package experiments

import (
	"context"
	"database/sql/driver"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

var (
	onMySQL       = []server.Kind{server.MySQL}
	onMySQLFamily = []server.Kind{server.MariaDB, server.MySQL}
)

const interpolateParams = "interpolateParams=true"

// connector is go-sql-driver/mysql's, with a count of its dials. The connections are the driver's own.
type connector struct {
	driver.Connector
	dials atomic.Int64
	delay atomic.Int64 // a time.Duration added to each dial

	// socket, if set before the first dial, prepares or wraps each new socket.
	socket func(*net.TCPConn) (net.Conn, error)
}

func newConnector(db server.Database, params ...string) (*connector, error) {
	cfg, err := mysql.ParseDSN(db.DSN(params...))
	if err != nil {
		return nil, err
	}
	c := new(connector)
	cfg.Logger, cfg.DialFunc = &mysql.NopLogger{}, c.dial
	c.Connector, err = mysql.NewConnector(cfg)
	return c, err
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	c.dials.Add(1)
	if delay := time.Duration(c.delay.Load()); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return c.Connector.Connect(ctx)
}

func (c *connector) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil || c.socket == nil {
		return conn, err
	}
	return c.socket(conn.(*net.TCPConn))
}

// withCountedPool is withPool on MySQL, with the dials counted from when the pool is ready.
// Arguments are interpolated, so that a statement is one round trip for every contender.
func withCountedPool(who lab.Contender, db server.Database, size, idle int, f func(pool, *connector) error) error {
	c, err := newConnector(db, interpolateParams)
	if err != nil {
		return err
	}
	return withPool(who, c, size, idle, func(p pool) error {
		c.dials.Store(0)
		return f(p, c)
	})
}
