package faults

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chaosClients = 200
	meanPause    = 250 * ms                                      // between a client's calls
	offeredRate  = chaosClients * float64(time.Second/meanPause) // calls a second, if they took no time
)

// fate is what a client knows of its write.
type fate int

const (
	unknown fate = iota
	committed
	neverCommitted
)

type write struct {
	ids  []int
	fate fate
	err  error
}

// clients insert unique ids, each at its own pace, and keep a ledger.
type clients struct {
	db     *sql.DB
	insert string // with a placeholder
	stop   func()
	paused atomic.Bool
	lastID atomic.Int64
	served tally // leaves out the failures of impatient calls, which need no fault to fail

	mu     sync.Mutex
	writes []write
}

func (c *chaos) startClients() *clients {
	cs := &clients{db: c.db, insert: "INSERT INTO writes VALUES " + c.pick("(?)", "($1)")}
	running, cancel := context.WithCancel(c.ctx)
	var wg sync.WaitGroup
	for i := range uint64(chaosClients) {
		random := rand.New(rand.NewPCG(*seed, i+1))
		wg.Go(func() {
			for running.Err() == nil {
				time.Sleep(time.Duration(random.Int64N(int64(2 * meanPause))))
				if !cs.paused.Load() {
					cs.call(c.ctx, random)
				}
			}
		})
	}
	cs.stop = func() { cancel(); wg.Wait() }
	return cs
}

func (cs *clients) call(ctx context.Context, random *rand.Rand) {
	impatient := random.IntN(10) == 0
	if impatient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 100*ms)
		defer cancel()
	}
	w := write{ids: []int{int(cs.lastID.Add(1))}}
	switch kind := random.IntN(10); {
	case kind < 3:
		_, w.err = cs.db.ExecContext(ctx, fmt.Sprintf("INSERT INTO writes VALUES (%d)", w.ids[0]))
	case kind < 6:
		_, w.err = cs.db.ExecContext(ctx, cs.insert, w.ids[0])
	default:
		w.ids = append(w.ids, int(cs.lastID.Add(1)))
		w.fate, w.err = cs.transact(ctx, w.ids, kind < 9)
	}
	if w.err == nil && w.fate == unknown {
		w.fate = committed
	}
	if w.err == nil || !impatient {
		cs.served.add(w.err)
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.writes = append(cs.writes, w)
}

func (cs *clients) transact(ctx context.Context, ids []int, commit bool) (fate, error) {
	tx, err := cs.db.BeginTx(ctx, nil)
	if err != nil {
		return neverCommitted, err
	}
	defer tx.Rollback()
	for _, id := range ids {
		if _, err := tx.ExecContext(ctx, cs.insert, id); err != nil {
			return neverCommitted, err
		}
	}
	if !commit {
		return neverCommitted, tx.Rollback()
	}
	return unknown, tx.Commit()
}

// rate returns the calls served a second over the coming window, or 0 if one fails.
func (cs *clients) rate(window time.Duration) float64 {
	start, calls, failures := time.Now(), cs.served.calls.Load(), cs.served.failures.Load()
	for time.Since(start) < window {
		if time.Sleep(10 * ms); cs.served.failures.Load() != failures {
			return 0
		}
	}
	return float64(cs.served.calls.Load()-calls) / time.Since(start).Seconds()
}

// awaitRate returns how long it was until the start of half a second with no failure and more than the given rate.
func (cs *clients) awaitRate(s *scene, least float64) (took time.Duration) {
	start := time.Now()
	reached := happensWithin(patience, func() bool {
		took = since(start)
		return cs.rate(500*ms) > least
	})
	s.True(reached, "the clients are not served: %v; %+v", cs.served.err(), s.pool.Stats())
	return took
}

// forget drops the ledger, which is no part of the pool's heap.
func (cs *clients) forget() { cs.writes = nil }
