package experiments

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/bench/internal/lab"
	"github.com/sqlpool/sqlpool/bench/internal/noop"
)

// pool is a contender's DB. Its callers cannot tell whose it is.
type pool struct {
	*sql.DB
	own *sqlpool.Pool // nil for a peer
}

// config is sqlpool's defaults, but for the limit and a silent log.
func config(who lab.Contender, connector driver.Connector, size int) sqlpool.Config {
	cfg := sqlpool.Config{MaxOpen: size, Logger: slog.New(slog.DiscardHandler)}
	if _, ok := connector.(noop.Connector); ok && who != oursGeneric {
		cfg.Dialect = sqlpool.DialectMySQL
	}
	return cfg
}

// withPool calls f with a contender's pool of size connections, of which idle are open, and closes it afterwards.
func withPool(who lab.Contender, connector driver.Connector, size, idle int, f func(pool) error) error {
	var p pool
	if who.Role == lab.Ours {
		own, err := sqlpool.New(connector, config(who, connector, size))
		if err != nil {
			return err
		}
		p = pool{own.DB(), own}
	} else {
		p.DB = sql.OpenDB(connector)
		if who != defaults {
			p.SetMaxOpenConns(size)
			p.SetMaxIdleConns(size)
		}
	}
	err := p.fill(idle)
	if err == nil {
		err = f(p)
	}
	return errors.Join(err, p.Close())
}

func (p pool) lender() lender[*sql.Conn] { return lender[*sql.Conn]{p.Conn, (*sql.Conn).Close} }

// fill leaves n connections idle.
func (p pool) fill(n int) error { return errors.Join(p.lender().fill(n), p.settle()) }

// settle waits until the pool has no work of its own under way.
func (p pool) settle() error {
	return eventually("the pool to come to rest", func() (bool, error) {
		if p.own == nil {
			return true, nil
		}
		s := p.own.Stats()
		return s.Checking+s.Dialing == 0, nil
	})
}

// checkCacheUsed fails if sqlpool's statement cache was idle, as it is when the no-op driver no longer passes for MySQL.
func (p pool) checkCacheUsed(who lab.Contender) error {
	if who == ours && p.own.Stats().StatementHits == 0 {
		return errors.New("the statement cache had no hit, so this would not measure it")
	}
	return nil
}

func eventually(what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("gave up waiting for " + what)
}

// trials returns a trial of one case for each contender.
func trials(inCase string, measure func(lab.Contender, *lab.Round) error, contenders ...lab.Contender) []lab.Trial {
	list := make([]lab.Trial, len(contenders))
	for i, who := range contenders {
		list[i] = lab.Trial{Case: inCase, Contender: who, Measure: func(r *lab.Round) error { return measure(who, r) }}
	}
	return list
}
