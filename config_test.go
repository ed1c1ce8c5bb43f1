package sqlpool_test

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

// registered returns the name of a newly registered driver.
func registered(d driver.Driver) string {
	name := newDriverName()
	sql.Register(name, d)
	return name
}

func TestEveryConstructorNamesTheFieldsOfABadConfig(t *testing.T) {
	type bad struct {
		cfg   sqlpool.Config
		texts []string
	}
	simulateEach(t, map[string]bad{
		"MinIdle above MaxOpen":     {sqlpool.Config{MinIdle: 5, MaxOpen: 4}, []string{"Config.MinIdle (5)", "Config.MaxOpen (4)"}},
		"MinIdle above the default": {sqlpool.Config{MinIdle: 26}, []string{"Config.MinIdle (26)", "Config.MaxOpen (25)"}},
		"MinIdle above MaxIdle":     {sqlpool.Config{MinIdle: 5, MaxIdle: 4}, []string{"Config.MinIdle (5)", "Config.MaxIdle (4)"}},
		"MinIdle without idling":    {sqlpool.Config{MinIdle: 1, MaxIdle: -1}, []string{"Config.MinIdle (1)", "Config.MaxIdle (-1)"}},
		"several at once": {
			sqlpool.Config{MinIdle: -1, InitSQL: []string{write, " "}, Dialect: 99},
			[]string{"Config.MinIdle (-1)", "Config.InitSQL[1]", "Config.Dialect (99)"},
		},
	}, func(r *rig, b bad) {
		plain := sql.OpenDB(r.fake)
		defer plain.Close()
		for _, err := range []error{
			errOf(sqlpool.New(r.fake, b.cfg)),
			errOf(sqlpool.Open(registered(r.fake.Driver()), "", b.cfg)),
			errOf(sqlpool.Wrap(plain, b.cfg)),
			sqlpool.Register(newDriverName(), r.fake.Driver(), b.cfg),
		} {
			for _, text := range b.texts {
				r.ErrorContains(err, text)
			}
		}
		r.Zero(r.counts().Dials)
	})
}

func TestMissingPartsAreErrors(t *testing.T) {
	var cfg sqlpool.Config
	require.ErrorContains(t, errOf(sqlpool.New(nil, cfg)), "connector is nil")
	require.ErrorContains(t, errOf(sqlpool.New((*fakedb.DB)(nil), cfg)), "connector is nil")
	require.ErrorContains(t, errOf(sqlpool.Wrap(nil, cfg)), "DB is nil")
	require.ErrorContains(t, sqlpool.Register(newDriverName(), nil, cfg), "driver is nil")
	require.ErrorContains(t, errOf(sqlpool.Open("no such", "", cfg)), `unknown driver "no such"`)

	drv := fakedb.New(fakedb.Options{}).Driver()
	require.ErrorContains(t, sqlpool.Register(registered(drv), drv, cfg), "already registered")
}

func TestExtremeSettingsDoNotOverflow(t *testing.T) {
	const n, d = math.MaxInt, time.Duration(math.MaxInt64)
	simulateEach(t, map[string]sqlpool.Config{
		"largest": {
			MaxOpen: n, MaxIdle: n, MaxWaiters: n, AcquireTimeout: d, DialTimeout: d, IdleTimeout: d, MaxLifetime: d,
			CheckAfter: d, CheckInterval: d, CheckTimeout: d,
		},
		"all off": {
			MaxOpen: off, MaxWaiters: off, AcquireTimeout: off, DialTimeout: off, IdleTimeout: off, MaxLifetime: off,
			CheckAfter: off, CheckInterval: off, CheckTimeout: off,
		},
	}, func(r *rig, cfg sqlpool.Config) {
		r.fake.Once(fakedb.Connect, fakedb.Delay(11*time.Second))
		r.fake.On(fakedb.Rollback, fakedb.Delay(time.Minute))
		r.open(cfg)
		conn := r.acquire()
		r.begin(conn)
		conn.Release()
		sleep(2 * time.Minute)
		r.exec(r.db, write)
		r.Zero(r.stats().Closed)
		r.Zero(r.stats().DialFailures)
		r.Zero(r.fake.Count(fakedb.Ping))
	})
}

func TestDialectsHaveNames(t *testing.T) {
	for d, name := range map[sqlpool.Dialect]string{
		sqlpool.DialectAuto: "auto", sqlpool.DialectMySQL: "MySQL", sqlpool.DialectPostgres: "PostgreSQL",
		sqlpool.DialectSQLite: "SQLite", sqlpool.DialectGeneric: "generic", -1: "Dialect(-1)",
	} {
		require.Equal(t, name, d.String())
	}
}

// namedDriver accepts one data source name, and has no connector of its own.
type namedDriver struct {
	inner driver.Driver
}

const goodDSN = "app@tcp(db)/shop"

func (d namedDriver) Open(dsn string) (driver.Conn, error) {
	if dsn != goodDSN {
		return nil, errRefused
	}
	return d.inner.Open(dsn)
}

// parsingDriver checks the name before any dial.
type parsingDriver struct{ namedDriver }

func (d parsingDriver) OpenConnector(dsn string) (driver.Connector, error) {
	if dsn != goodDSN {
		return nil, errRefused
	}
	return d.inner.(driver.DriverContext).OpenConnector(dsn)
}

func TestOpenPassesTheNameToTheDriver(t *testing.T) {
	simulate(t, func(r *rig) {
		cfg := r.logged(sqlpool.Config{})
		plain, parsing := registered(namedDriver{r.fake.Driver()}), registered(parsingDriver{namedDriver{r.fake.Driver()}})
		for _, name := range []string{plain, parsing} {
			r.adopt(sqlpool.Open(name, goodDSN, cfg))
			r.NoError(r.db.Ping())
		}
		r.Equal(2, r.counts().Dials)

		r.Same(errRefused, errOf(sqlpool.Open(parsing, "wrong", cfg)))
		r.adopt(sqlpool.Open(plain, "wrong", cfg))
		r.Zero(timed(func() { r.Same(errRefused, r.db.Ping()) }))
	})
}

// openRegistered opens a DB through a driver that Register has put behind a pool.
func (r *rig) openRegistered(name string) *sql.DB {
	r.t.Helper()
	db, err := sql.Open(name, goodDSN)
	r.NoError(err)
	r.t.Cleanup(func() { db.Close() })
	return db
}

func TestEachDBOfARegisteredDriverHasAPoolThatClosesWithIt(t *testing.T) {
	simulate(t, func(r *rig) {
		name := newDriverName()
		r.NoError(sqlpool.Register(name, parsingDriver{namedDriver{r.fake.Driver()}}, r.logged(sqlpool.Config{MaxOpen: 1})))
		first, second := r.openRegistered(name), r.openRegistered(name)
		r.Equal([]int{1, 2, 1}, []int{r.id(first), r.id(second), r.id(first)})

		r.begin(second)
		r.ErrorIs(second.Ping(), sqlpool.ErrAcquireTimeout)
		r.NoError(first.Close())
		r.True(r.fake.Conn(1).Closed())
		r.Same(errRefused, errOf(sql.Open(name, "wrong")))
		r.ErrorContains(errOf(second.Driver().Open(goodDSN)), "hides driver.DriverContext")
	})
}

func TestARegisteredPoolHoldsItsLimitWhateverIsSetOnTheDB(t *testing.T) {
	type limit struct{ db, want int }
	simulateEach(t, map[string]limit{"none": {0, 3}, "higher": {10, 3}, "lower": {2, 2}}, func(r *rig, l limit) {
		name := newDriverName()
		r.NoError(sqlpool.Register(name, r.fake.Driver(), sqlpool.Config{MaxOpen: 3}))
		db := r.openRegistered(name)
		db.SetMaxOpenConns(l.db)
		r.runOnEach(r.prepare(db, write), 100)
		r.Equal(l.want, r.counts().Dials)
		r.Equal(l.want, r.counts().Prepares)
	})
}
