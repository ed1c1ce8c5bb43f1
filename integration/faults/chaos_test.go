package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

var (
	seed = flag.Uint64("seed", 1, "of the chaos run's faults and writes")
	soak = flag.Duration("soak", 0, "keep the faults of the chaos run coming for this long on each target")
)

// chaos is a pool under load, with two servers that take turns as its primary.
type chaos struct {
	*scene
	random   *rand.Rand
	standby  server.Database // home is the primary
	password atomic.Pointer[string]
	clients  *clients
}

// TestChaos is not parallel, since it counts the goroutines, descriptors and heap of the whole process.
func TestChaos(t *testing.T) {
	for _, target := range server.Targets {
		t.Run(target.Name, func(t *testing.T) { newChaos(newScene(t, target)).run() })
	}
}

func newChaos(s *scene) *chaos {
	s.useOwnServer(server.Options{Durable: true})
	c := &chaos{scene: s, random: rand.New(rand.NewPCG(*seed, 0)), standby: s.newServer(server.Options{Durable: true})}
	for _, d := range []server.Database{c.home, c.standby} {
		owner := d.Open(s.t)
		s.exec(owner, "CREATE TABLE writes (id bigint)") // no key, which would hide a second copy
		s.NoError(owner.Close())
	}
	c.password.Store(new(server.Password))

	through := s.home.Via(s.link.Addr())
	params := []string{s.idleLimitOfTwoSeconds()}
	if s.target.Kind == server.Postgres {
		params = append(params, "idle_in_transaction_session_timeout=2000") // as wait_timeout does
	}
	cfg := sqlpool.Config{QueryTimeout: time.Second, CheckTimeout: time.Second, MaxLifetime: 5 * time.Second}
	s.openWith(cfg, s.connector(func() string {
		d := through
		d.Password = *c.password.Load()
		return d.DSN(params...)
	}))
	return c
}

func (c *chaos) run() {
	before := c.footprint()
	c.clients = c.startClients()
	defer c.clients.stop()
	c.clients.awaitRate(c.scene, 0)
	var fullRate float64
	c.await("a second passes with no failure", func() bool {
		fullRate = min(c.clients.rate(time.Second), offeredRate) // more is a backlog being served
		return fullRate > 0
	})

	struck := 0
	for start := time.Now(); struck == 0 || time.Since(start) < *soak; {
		for _, i := range c.random.Perm(len(strikes)) {
			time.Sleep(c.between(0, 400*ms))
			c.t.Logf("%v: %s", since(start), strikes[i].name)
			strikes[i].strike(c)
			struck++
		}
	}
	// Only where the run has the machine to itself do times and rates say anything about the pool.
	timed, expected := *compare || *soak > 0, 0.0
	if timed {
		expected = 0.9 * fullRate
	}
	recovery := c.clients.awaitRate(c.scene, expected)
	c.clients.stop()
	c.NoError(c.link.Heal()) // as TCP would in the end, for the calls left behind on silent flows

	acknowledged, failed := c.audit()
	c.clients.forget()
	c.pool.SetMaxIdleConns(0)
	var after footprint
	happensWithin(patience, func() bool {
		after = c.footprint()
		return after.goroutines <= before.goroutines && after.descriptors <= before.descriptors
	})
	c.record("seed %d, %d faults: %d writes acknowledged, %d failed, none lost or doubled; "+
		"no failures and over %.0f calls/s after %v; %+v before, %+v after", *seed, struck, acknowledged, failed, expected, recovery, before, after)
	if timed {
		fmt.Printf("chaos  %-7s  %s\n", c.target.Name, c.result)
		c.LessOrEqual(recovery, 2*time.Second)
	}
	c.LessOrEqual(after.goroutines, before.goroutines)
	c.LessOrEqual(after.descriptors, before.descriptors)
	c.LessOrEqual(after.heapKiB, before.heapKiB+1024) // the runtime keeps a record of each goroutine that it has had
	c.Zero(c.pool.Stats().OpenConnections)
}

func (c *chaos) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.random.Int64N(int64(most-least)))
}

// audit compares what the clients were told with what the servers hold.
func (c *chaos) audit() (acknowledged, failed int) {
	copies := map[int]int{}
	for _, d := range []server.Database{c.home, c.standby} {
		admin := c.admin(d)
		for _, id := range c.numbers(admin, "SELECT id FROM writes") {
			copies[id]++
		}
		c.NoError(admin.Close())
	}
	for _, w := range c.clients.writes {
		stored := copies[w.ids[0]]
		c.LessOrEqual(stored, 1, "sent again: %+v", w)
		for _, id := range w.ids {
			c.Equal(stored, copies[id], "part of a transaction: %+v", w)
		}
		switch w.fate {
		case committed:
			c.Equal(1, stored, "lost: %+v", w)
			acknowledged++
		case neverCommitted:
			c.Zero(stored, "committed unasked: %+v", w)
		}
		if w.err != nil {
			failed++
		}
	}
	c.Positive(acknowledged)
	c.Positive(failed, "no fault reached a client")
	return acknowledged, failed
}

type footprint struct{ goroutines, descriptors, heapKiB int }

func (s *scene) footprint() footprint {
	open, err := os.ReadDir("/dev/fd")
	s.NoError(err)
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return footprint{runtime.NumGoroutine(), len(open), int(memory.HeapAlloc >> 10)}
}
