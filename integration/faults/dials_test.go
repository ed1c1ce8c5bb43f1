package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func serverFull(s *scene) {
	s.useOwnServer(server.Options{Settings: map[string]string{"max_connections": "10"}})
	s.open(sqlpool.Config{})
	s.fill(s.db, 3)
	others := s.home.Open(s.t)
	for {
		conn, err := others.Conn(s.ctx)
		if err != nil {
			s.Regexp("1040|53300", err.Error())
			break
		}
		defer conn.Close()
	}

	start, before := time.Now(), s.link.Accepted()
	requests := repeat(20, 20, func() error { return s.heldRequest(10 * ms) })
	dials, took := s.link.Accepted()-before, since(start)
	s.record("%v; %d dials in %v", requests, dials, took)
	if s.plain {
		return
	}
	s.NoError(requests.err())
	s.Positive(s.pool.Stats().DialFailures)
	// A few dials come before the pause has grown; from then on it is at least 250 ms.
	s.LessOrEqual(dials, 15+int(took/(250*ms)))
}

func passwordRotated(s *scene) {
	s.useSharedServer()
	account := s.newAccount().Via(s.link.Addr())
	var dsn atomic.Pointer[string]
	dsn.Store(new(account.DSN()))
	s.openWith(sqlpool.Config{MaxOpen: 6}, s.connector(func() string { return *dsn.Load() }))
	s.fill(s.db, 3)

	s.setPassword(account.Server, account.User, "rotated")
	s.Error(account.Open(s.t).Ping(), "the old password still works")
	requests := repeat(3, 10, func() error { return s.heldRequest(ms) })

	account.Password = "rotated"
	dsn.Store(new(account.DSN()))
	s.fill(s.db, 6)
	s.record("%v on open connections; new ones log in", requests)
	if !s.plain {
		s.NoError(requests.err())
		s.Zero(s.pool.Stats().Closed)
	}
}

// stocked hands out connections that were opened beforehand, so that a pool gets them all in one instant.
type stocked struct {
	driver.Connector
	stock chan driver.Conn
}

func (c stocked) Connect(ctx context.Context) (driver.Conn, error) {
	select {
	case conn := <-c.stock:
		return conn, nil
	default:
		return c.Connector.Connect(ctx)
	}
}

func lifetimesEndTogether(s *scene) {
	const conns, lifetime = 100, 10 * time.Second
	s.useSharedServer()
	source := stocked{s.connector(func() string { return s.dsn() }), make(chan driver.Conn, conns)}
	for range conns {
		conn, err := source.Connector.Connect(s.ctx)
		s.NoError(err)
		source.stock <- conn
	}
	start := time.Now()
	s.openWith(sqlpool.Config{MaxOpen: conns, MaxLifetime: lifetime, DialTimeout: patience}, source)
	s.NoError(repeat(conns, 1, func() error {
		conn, err := s.db.Conn(s.ctx)
		if err != nil {
			return err
		}
		happensWithin(patience, func() bool { return len(source.stock) == 0 })
		return conn.Close()
	}).err())

	time.Sleep(time.Until(start.Add(lifetime * 8 / 10)))
	requests, stop := s.load(conns, func() error { return s.heldRequest(50 * ms) })
	retired := s.db.Stats
	if !s.plain {
		retired = func() sql.DBStats { return s.pool.Stats().DBStats }
	}
	s.await("one has retired", func() bool { return retired().MaxLifetimeClosed > 0 })
	first := since(start)
	s.await("all have retired", func() bool { return retired().MaxLifetimeClosed >= conns })
	last := since(start)
	served := requests.calls.Load()
	s.await("their successors serve", func() bool { return requests.calls.Load() > served+2*conns })
	stop()

	s.record("%v; retired over %v", requests, last-first)
	if !s.plain {
		s.NoError(requests.err())
		s.GreaterOrEqual(first, lifetime*9/10)
		s.Greater(last, lifetime*98/100)
	}
	if !s.plain && *compare { // a busy machine may be too late to see it
		s.Less(first, lifetime)
	}
}
