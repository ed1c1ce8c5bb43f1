package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sqlpool/sqlpool/internal/dialect"
)

const (
	defaultMaxOpen        = 25
	defaultStatementCache = 64
	defaultAcquireTimeout = 30 * time.Second
	defaultDialTimeout    = 10 * time.Second
	defaultIdleTimeout    = time.Minute
	defaultMaxLifetime    = 30 * time.Minute
	defaultCheckAfter     = time.Second
	defaultCheckInterval  = 30 * time.Second
	defaultCheckTimeout   = time.Second

	// Inside the pool, "no limit" and "off" are values that nothing reaches, so that no comparison needs a
	// special case. Both leave room for sums.
	unlimited = math.MaxInt32 / 2
	never     = time.Duration(math.MaxInt64 / 4)
)

// validate reports every field that is out of range or contradicts another.
func (c *Config) validate(drv driver.Driver) error {
	var problems []error
	reject := func(format string, args ...any) {
		problems = append(problems, fmt.Errorf("sqlpool: "+format, args...))
	}
	switch maxOpen := count(c.MaxOpen, defaultMaxOpen, unlimited); {
	case c.MinIdle < 0:
		reject("Config.MinIdle (%d) is negative", c.MinIdle)
	case c.MinIdle > maxOpen:
		reject("Config.MinIdle (%d) is above Config.MaxOpen (%d)", c.MinIdle, maxOpen)
	case c.MinIdle > count(c.MaxIdle, unlimited, 0):
		reject("Config.MinIdle (%d) is above Config.MaxIdle (%d)", c.MinIdle, c.MaxIdle)
	}
	if c.Autoscale && c.MaxOpen < 0 && c.ServerShare == 0 {
		reject("Config.Autoscale needs an upper bound, but Config.MaxOpen (%d) means no limit and Config.ServerShare is not set", c.MaxOpen)
	}
	for i, statement := range c.InitSQL {
		if strings.TrimSpace(statement) == "" {
			reject("Config.InitSQL[%d] is empty", i)
		}
	}
	if c.CheckQuery != "" && strings.TrimSpace(c.CheckQuery) == "" {
		reject("Config.CheckQuery is blank")
	}
	if !c.Session.valid() {
		reject("Config.Session (%d) is not one of the SessionMode constants", int(c.Session))
	}
	if !c.Dialect.valid() {
		reject("Config.Dialect (%d) is not one of the Dialect constants", int(c.Dialect))
	}
	switch {
	case c.ServerShare == 0:
	case !(c.ServerShare > 0 && c.ServerShare <= 1): // NaN too
		reject("Config.ServerShare (%v) is not between 0 and 1", c.ServerShare)
	case c.TransactionPooling:
		reject("Config.ServerShare cannot be used with Config.TransactionPooling: the proxy decides how many connections the server gets")
	case c.Dialect.valid():
		if d := dialect.Identify(drv, dialects[c.Dialect]).Dialect; d.Survey == nil && !d.Scripted {
			reject("Config.ServerShare needs MySQL or PostgreSQL, and the dialect is %s; if a wrapper hides the driver, set Config.Dialect", d.Name)
		}
	}
	return errors.Join(problems...)
}

// withDefaults returns c with the settings that cannot change later filled in. The others go to [newLimits].
func (c Config) withDefaults() Config {
	c.AcquireTimeout = duration(c.AcquireTimeout, defaultAcquireTimeout)
	c.MaxWaiters = count(c.MaxWaiters, unlimited, 0)
	c.DialTimeout = duration(c.DialTimeout, defaultDialTimeout)
	c.QueryTimeout = duration(c.QueryTimeout, never)
	c.LeakAfter = duration(c.LeakAfter, never)
	c.CheckAfter = duration(c.CheckAfter, defaultCheckAfter)
	c.CheckInterval = duration(c.CheckInterval, defaultCheckInterval)
	c.CheckTimeout = duration(c.CheckTimeout, defaultCheckTimeout)
	c.StatementCache = count(c.StatementCache, defaultStatementCache, 0)
	c.InitSQL = slices.Clone(c.InitSQL)
	return c
}

// Config returns the settings in force: defaults are filled in, later changes applied, and what is off is negative.
// MaxIdle and MaxWaiters are 0 when they have no limit.
func (p *Pool) Config() Config {
	p.followDB()
	p.mu.Lock()
	limits := p.limits
	p.mu.Unlock()
	c := p.cfg
	c.InitSQL = slices.Clone(c.InitSQL)
	c.MaxOpen, c.MaxIdle = orNone(limits.maxOpen), min(limits.maxIdle, limits.maxOpen)
	c.IdleTimeout, c.MaxLifetime = limits.idleTimeout, limits.maxLifetime
	if p.cache == nil {
		c.StatementCache = 0
	}
	for _, n := range []*int{&c.MaxIdle, &c.MaxWaiters, &c.StatementCache} {
		switch *n {
		case 0:
			*n = -1
		case unlimited:
			*n = 0
		}
	}
	for _, d := range []*time.Duration{
		&c.AcquireTimeout, &c.DialTimeout, &c.QueryTimeout, &c.IdleTimeout, &c.MaxLifetime,
		&c.CheckAfter, &c.CheckInterval, &c.CheckTimeout, &c.LeakAfter,
	} {
		if *d >= never {
			*d = -1
		}
	}
	c.Dialect = DialectGeneric
	if known := slices.Index(dialects[:], p.driver.Dialect); known >= 0 {
		c.Dialect = Dialect(known)
	}
	return c
}

// orNone turns a limit into the form in which Config has it.
func orNone(limit int) int {
	if limit >= unlimited {
		return -1
	}
	return limit
}

func count(n, ifZero, ifNegative int) int {
	switch {
	case n == 0:
		return ifZero
	case n < 0:
		return ifNegative
	}
	return min(n, unlimited)
}

func duration(d, ifZero time.Duration) time.Duration {
	switch {
	case d == 0:
		return ifZero
	case d < 0:
		return never
	}
	return min(d, never)
}

// withTimeout is [context.WithTimeout] for a timeout that may be off.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout >= never {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
