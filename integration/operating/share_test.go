package operating

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// serverWords is what differs between servers in these tests.
type serverWords struct {
	allowed                       int // of max_connections 80
	nap, countSessions            string
	limitAccount, unlimitedNumber string
}

func wordsFor(s *server.Server) serverWords {
	if s.Kind() == server.Postgres {
		return serverWords{
			allowed: 77, nap: "SELECT pg_sleep(0.05)",
			countSessions: "SELECT COUNT(*) FROM pg_stat_activity WHERE usename = '" + server.User + "'",
			limitAccount:  "ALTER ROLE " + server.User + " CONNECTION LIMIT ", unlimitedNumber: "-1",
		}
	}
	return serverWords{
		allowed: 80, nap: "DO SLEEP(0.05)",
		countSessions: "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = '" + server.User + "'",
		limitAccount:  "ALTER USER " + server.User + " WITH MAX_USER_CONNECTIONS ", unlimitedNumber: "0",
	}
}

// shareRig is a server that allows 80 connections, and has no clients at first.
type shareRig struct {
	*server.Server
	serverWords
}

func (s shareRig) sessions(t *testing.T) int {
	t.Helper()
	return scan[int](t, s.Admin().QueryRow(s.countSessions))
}

// saturate opens a pool and gives it more callers than it may have connections.
func (s shareRig) saturate(t *testing.T, cfg sqlpool.Config) (*sqlpool.Pool, *load) {
	t.Helper()
	cfg.MaxOpen = 50
	pool := openPool(t, s.Database(), cfg)
	return pool, startLoad(t, 50, func(int) error { return errOf(pool.DB().Exec(s.nap)) })
}

func (s shareRig) awaitSize(t *testing.T, pool *sqlpool.Pool, want int) {
	t.Helper()
	await(t, fmt.Sprint("the pool holds ", want), func() bool {
		return t.Failed() || pool.Stats().MaxOpenConnections == want && s.sessions(t) == want
	})
}

func (s shareRig) limit(t *testing.T, connections int) {
	t.Helper()
	run(t, s.Admin(), fmt.Sprint(s.limitAccount, connections))
	t.Cleanup(func() { run(t, s.Admin(), s.limitAccount+s.unlimitedNumber) })
}

func TestServerShare(t *testing.T) {
	kinds := []server.Kind{server.MariaDB, server.MySQL, server.Postgres}
	eachOwnServer(t, kinds, map[string]string{"max_connections": "80"}, func(t *testing.T, own *server.Server) {
		s := shareRig{own, wordsFor(own)}
		step := func(name string, f func(shareRig, *testing.T)) {
			await(t, "earlier clients have gone", func() bool { return s.sessions(t) == 0 })
			t.Run(name, func(t *testing.T) { f(s, t) })
		}
		step("six pools", shareRig.sixPools)
		step("the account's limit", shareRig.accountLimit)
		step("the account's limit changes", shareRig.accountLimitChanges)
		step("the warning", shareRig.warning)
		if s.Kind() != server.Postgres { // where it takes a restart
			step("the server's limit changes", shareRig.serverLimitChanges)
		}
	})
}

func (s shareRig) sixPools(t *testing.T) {
	var pools []*sqlpool.Pool
	var loads []*load
	for range 6 {
		pool, l := s.saturate(t, sqlpool.Config{ServerShare: 0.75 / 6})
		pools, loads = append(pools, pool), append(loads, l)
	}
	each := s.allowed / 8
	for i, pool := range pools {
		await(t, "the pool is full", func() bool { return pool.Stats().OpenConnections >= each })
		loads[i].serve(50)
		requireOpened(t, pool, each)
	}
	await(t, "the server agrees", func() bool { return s.sessions(t) == 6*each })
	t.Logf("%d connections", 6*each)
}

func (s shareRig) accountLimit(t *testing.T) {
	s.limit(t, 8)
	pool, l := s.saturate(t, sqlpool.Config{ServerShare: 0.75})
	s.awaitSize(t, pool, 6)
	l.serve(50)
	requireOpened(t, pool, 6)
}

// A MySQL session keeps the account's limit as it was at login, so it takes one new connection to tell.
func (s shareRig) accountLimitChanges(t *testing.T) {
	s.limit(t, 40)
	pool, _ := s.saturate(t, sqlpool.Config{ServerShare: 0.25, CheckInterval: 100 * time.Millisecond})
	s.awaitSize(t, pool, 10)
	s.limit(t, 20)
	if s.Kind() != server.Postgres {
		hold(t, pool, 1)[0].Discard()
	}
	s.awaitSize(t, pool, 5)
}

func (s shareRig) serverLimitChanges(t *testing.T) {
	pool, _ := s.saturate(t, sqlpool.Config{ServerShare: 0.25, CheckInterval: 100 * time.Millisecond})
	for _, limit := range []int{80, 32, 60} {
		run(t, s.Admin(), fmt.Sprint("SET GLOBAL max_connections = ", limit))
		s.awaitSize(t, pool, limit/4)
	}
	require.Zero(t, pool.Stats().DialFailures)
}

func (s shareRig) warning(t *testing.T) {
	most := s.allowed * 8 / 10
	for maxOpen, want := range map[int]int{most: 0, most + 1: 1} {
		var log logBook
		hold(t, openPool(t, s.Database(), sqlpool.Config{MaxOpen: maxOpen, Logger: log.logger()}), 3)
		require.Equal(t, want, log.count("above 80%"))
	}
}
