package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
)

// Open returns a pool for a registered driver and its data source name. It is [sql.Open] with a Config,
// and like it reports only what it can tell without dialling; ping its DB to test the address.
func Open(driverName, dsn string, cfg Config) (*Pool, error) {
	// Opening a DB is the only way to find a driver by its name.
	probe, err := sql.Open(driverName, dsn)
	if err != nil {
		return nil, err
	}
	drv := probe.Driver()
	if err := errors.Join(probe.Close(), cfg.validate(drv)); err != nil {
		return nil, err
	}
	connector, err := connectorFor(drv, dsn)
	if err != nil {
		return nil, err
	}
	return New(connector, cfg)
}

// New returns a pool of c's connections. It is [sql.OpenDB] with a Config.
func New(c driver.Connector, cfg Config) (*Pool, error) {
	if isNil(c) {
		return nil, errors.New("sqlpool: the connector is nil")
	}
	p, err := newPool(c.Driver(), cfg)
	if err != nil {
		return nil, err
	}
	p.connector = c
	p.startWithDB(c.Driver())
	return p, nil
}

func (p *Pool) startWithDB(drv driver.Driver) {
	p.db = sql.OpenDB(&handleConnector{pool: p, driver: drv})
	p.db.SetMaxIdleConns(unlimited) // handles are cheap, and there are never more than the most callers at once
	p.start()
}

// isNil also knows a nil pointer inside an interface.
func isNil[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}

func connectorFor(d driver.Driver, dsn string) (driver.Connector, error) {
	if opener, ok := d.(driver.DriverContext); ok {
		return opener.OpenConnector(dsn)
	}
	return &namedConnector{driver: d, dsn: dsn}, nil
}

// namedConnector is the connector of a driver that has none of its own.
type namedConnector struct {
	driver driver.Driver
	dsn    string
}

func (c *namedConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c *namedConnector) Driver() driver.Driver                        { return c.driver }
