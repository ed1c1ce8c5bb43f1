package faults

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const (
	writers   = 4
	openConns = 10
)

// primaries are the scene's own server and the one that takes over from it.
type primaries struct {
	*scene
	next   server.Database
	table  string
	insert string
}

func (s *scene) usePrimaries(old server.Database) primaries {
	s.use(old)
	s.setReadOnly(old.Server, false)
	p := primaries{scene: s, next: server.Shared(s.t, s.target.Kind).Database(), table: uniqueName("writes")}
	p.insert = "INSERT INTO " + p.table + " VALUES (1)"
	for _, d := range []server.Database{old, p.next} {
		s.exec(d.Open(s.t), "CREATE TABLE "+p.table+" (n int)")
	}
	return p
}

func (p primaries) demote()  { p.setReadOnly(p.home.Server, true) }
func (p primaries) repoint() { p.link.PointAt(p.next.Addr) }

func (p primaries) write() error { return errOf(p.db.ExecContext(p.ctx, p.insert)) }

func (p primaries) writeInTx() error { return inTx(p.db, nil, p.insert) }

func inTx(db *sql.DB, opts *sql.TxOptions, statements ...string) error {
	tx, err := db.BeginTx(context.Background(), opts)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, statement := range statements {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// failOver moves the primary under open connections, and then sends 200 writes.
func (p primaries) failOver(write func() error) {
	p.fill(p.db, openConns)
	p.repoint()
	p.demote()
	writes := repeat(writers, 200/writers, write)
	p.record("%v, with %d writers", writes, writers)
	if p.plain {
		return
	}
	p.LessOrEqual(int(writes.failures.Load()), writers, writes.err())
	p.EqualValues(200-writes.failures.Load(), p.number(p.next.Open(p.t), "SELECT COUNT(*) FROM "+p.table))
	p.await("no connection leads to the old primary", func() bool {
		closed := p.pool.Stats().Closed
		return closed.Failover+closed.Broken >= openConns
	})
}

// failOverLate leaves the address on the read-only server for a while, and returns the dials made meanwhile.
func (p primaries) failOverLate(demote func(), write func() error) (dials int, during time.Duration) {
	p.fill(p.db, openConns)
	start, before := time.Now(), p.link.Accepted()
	demote()
	writes, stop := p.load(writers, func() error {
		time.Sleep(10 * ms)
		return write()
	})
	defer stop()
	p.await("writes have failed for a while", func() bool { return writes.failures.Load() > 5*openConns && time.Since(start) > time.Second })
	dials, during = p.link.Accepted()-before, since(start)

	p.repoint()
	start = time.Now()
	var took time.Duration
	p.await("100 writes in a row succeed", func() bool {
		took = since(start)
		calls, failures := writes.calls.Load(), writes.failures.Load()
		p.await("more writes end", func() bool { return writes.calls.Load() >= calls+100 })
		return writes.failures.Load() == failures
	})
	p.record("%d dials in %v; writes succeed %v after the address moves", dials, during, took)
	return dials, during
}

func primaryMoves(s *scene) {
	p := s.usePrimaries(s.newServer(server.Options{}))
	p.open(sqlpool.Config{MaxOpen: openConns})
	p.failOver(p.write)
}

// wrap opens a pool on a DB that has idle connections of its own.
func (p primaries) wrap() {
	inner := p.home.Via(p.link.Addr()).Open(p.t)
	inner.SetMaxIdleConns(2 * openConns)
	p.fill(inner, 2*openConns)
	p.adopt(sqlpool.Wrap(inner, quiet(sqlpool.Config{MaxOpen: openConns})))
}

func TestFailover(t *testing.T) {
	onTargets(t, server.Targets, func(s *scene) {
		old := s.newServer(server.Options{})
		step := func(name string, test func(primaries)) {
			s.step(name, func(s *scene) { test(s.usePrimaries(old)) })
		}
		cfg := sqlpool.Config{MaxOpen: openConns}
		ways := map[string]func(primaries){"New": func(p primaries) { p.open(cfg) }, "Wrap": primaries.wrap}
		if s.target.Driver == "mysql" {
			ways["rejectReadOnly"] = func(p primaries) { p.open(cfg, "rejectReadOnly=true") }
		}
		for way, open := range ways {
			for kind, write := range map[string]func(primaries) error{"plain": primaries.write, "in a transaction": primaries.writeInTx} {
				if s.target.Driver == "postgres" && kind != "plain" {
					continue // lib/pq begins with READ WRITE, which only a standby refuses
				}
				step(way+", "+kind, func(p primaries) {
					open(p)
					p.failOver(func() error { return write(p) })
				})
				step(way+", "+kind+", address moves late", func(p primaries) {
					open(p)
					dials, during := p.failOverLate(p.demote, func() error { return write(p) })
					if way != "rejectReadOnly" { // with which the driver closes a connection at each refusal
						p.LessOrEqual(dials, openConns+5+int(during/time.Second))
					}
				})
			}
		}

		step("a pool aimed at a replica keeps its connections", func(p primaries) {
			p.demote()
			p.open(cfg)
			p.fill(p.db, openConns)
			start := time.Now()
			p.EqualValues(200, repeat(writers, 200/writers, p.write).failures.Load())
			p.NoError(p.request(patience))
			p.LessOrEqual(int(p.pool.Stats().Closed.Failover), 1+int(since(start)/(5*time.Second)))
		})

		step("a read-only transaction costs no connection", func(p primaries) {
			p.open(cfg)
			p.fill(p.db, openConns)
			for range 20 {
				p.Regexp("1792|25006", inTx(p.db, &sql.TxOptions{ReadOnly: true}, p.insert))
				p.Regexp("1792|25006", p.pool.Do(p.ctx, func(conn *sqlpool.Conn) error {
					p.exec(conn, "START TRANSACTION READ ONLY")
					return errOf(conn.ExecContext(p.ctx, p.insert))
				}))
				p.Regexp("1792|25006", p.pool.Do(p.ctx, func(conn *sqlpool.Conn) error {
					p.exec(conn, p.pick("SET SESSION TRANSACTION READ ONLY", "SET default_transaction_read_only = on"))
					return errOf(conn.ExecContext(p.ctx, p.insert))
				}))
			}
			p.NoError(p.write())
			p.await("all are idle", func() bool { return p.pool.Stats().Checking == 0 })
			p.Zero(p.pool.Stats().Closed)
		})

		if s.target.Kind == server.Postgres {
			step("the old primary comes back as a standby", func(p primaries) {
				p.open(cfg)
				p.failOverLate(func() { p.restartAsStandby(old.Server) }, p.writeInTx)
			})
		}
	})
}
