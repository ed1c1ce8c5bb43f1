package sqlpool

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
)

// Register makes d, behind a pool, available to [sql.Open] under a new name. It serves code that opens its own DB.
// Each such DB has a pool of its own, which closes with it. cfg.MaxOpen is its limit, whatever is set on the DB.
//
// A wrapper around the new driver must pass on [driver.DriverContext], [driver.Validator] and its connector's Close.
// Without either of the first two, calls fail with an error that says so. Any wrapper can go around d instead.
func Register(name string, d driver.Driver, cfg Config) (err error) {
	if isNil(d) {
		return errors.New("sqlpool: the driver is nil")
	}
	if err := cfg.validate(d); err != nil {
		return err
	}
	defer func() {
		if recover() != nil { // database/sql has no other way to say it
			err = fmt.Errorf("sqlpool: a driver named %q is already registered", name)
		}
	}()
	sql.Register(name, &pooledDriver{inner: d, cfg: cfg})
	return nil
}

// pooledDriver is the driver that Register registers.
type pooledDriver struct {
	inner driver.Driver
	cfg   Config
}

func (d *pooledDriver) OpenConnector(dsn string) (driver.Connector, error) {
	connector, err := connectorFor(d.inner, dsn)
	if err != nil {
		return nil, err
	}
	p, err := newPool(d.inner, d.cfg)
	if err != nil {
		return nil, err
	}
	p.connector = connector
	p.start()
	c := &handleConnector{pool: p, driver: d}
	c.cleanup = runtime.AddCleanup(c, func(p *Pool) { go p.closeAbandoned() }, p)
	return c, nil
}

// closeAbandoned closes a pool whose DB is gone. An open DB is never collected, so its Close did not get through.
func (p *Pool) closeAbandoned() {
	p.log.warn("a pool stayed open until the garbage collector found it, because a wrapper around the registered "+
		"driver hides its connector's Close; put that wrapper under the pool instead, and set Config.Dialect",
		errorAttr(p.Close()))
}

// Open is reached only through a wrapper that hides OpenConnector. Nothing would ever close a pool made here.
func (d *pooledDriver) Open(string) (driver.Conn, error) {
	return nil, errors.New("sqlpool: a wrapper around the registered driver hides driver.DriverContext; " +
		"put that wrapper under the pool instead, and set Config.Dialect")
}
