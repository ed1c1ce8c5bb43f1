package faults

import (
	"database/sql/driver"
	"slices"
	"testing"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func answerToWriteLost(s *scene) {
	s.useSharedServer()
	counter := s.lockCounter()
	s.open(sqlpool.Config{})
	done := background(func() error { return errOf(s.db.Exec(increment)) })
	counter.awaitRunning(1)
	s.link.Drop()
	s.Equal(1, counter.unlock())
	s.link.Reset()

	err := s.outcome(done)
	s.record("error reported: %t; times applied: %d", err != nil, counter.value())
	if !s.plain {
		s.Error(err)
		s.Equal(1, counter.value())
	}
}

func sessionEndedDuringWrite(s *scene) {
	s.useSharedServer()
	counter := s.lockCounter()
	s.open(sqlpool.Config{})
	victim := s.sessionID(s.db)
	done := background(func() error { return errOf(s.db.Exec(increment)) })
	counter.awaitRunning(1)
	s.killSessions(counter.admin)
	s.await("the session is gone", func() bool {
		return !slices.Contains(s.sessionIDs(counter.admin), victim)
	})
	counter.unlock()

	err := s.outcome(done)
	s.record("error reported: %t; sent again: %t", err != nil, counter.value() > 0)
	if !s.plain {
		s.Error(err)
		s.Zero(counter.value())
	}
}

func TestAWriteWhoseSessionIsEndedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	withArgument := func(s *scene) string { return increment + s.pick(" * ?", " * $1") }
	writes := map[string]func(*scene) error{
		"exec":           func(s *scene) error { return errOf(s.db.Exec(increment)) },
		"with arguments": func(s *scene) error { return errOf(s.db.Exec(withArgument(s), 1)) },
		"query":          func(s *scene) error { return s.db.QueryRow(increment + s.pick("", " RETURNING n")).Scan(new(int)) },
		"prepared": func(s *scene) error {
			stmt, err := s.db.Prepare(withArgument(s))
			if err != nil {
				return err
			}
			defer stmt.Close()
			return errOf(stmt.Exec(1))
		},
		"acquired": func(s *scene) error {
			return s.pool.Do(s.ctx, func(conn *sqlpool.Conn) error { return errOf(conn.ExecContext(s.ctx, increment)) })
		},
	}
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			onTargets(t, server.Targets, func(s *scene) {
				s.useSharedServer()
				counter := s.lockCounter()
				s.open(sqlpool.Config{})
				done := background(func() error { return write(s) })
				counter.awaitRunning(1)
				s.killSessions(counter.admin)

				err := s.outcome(done) // sent again, it would wait for the lock
				s.Error(err)
				s.NotErrorIs(err, driver.ErrBadConn)
				counter.awaitRunning(0)
				s.Zero(counter.unlock())
				s.NoError(s.request(patience))
			})
		})
	}
}
