package integration

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/integration/internal/bank"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func openPool(t *testing.T, db server.Database, cfg sqlpool.Config) *sqlpool.Pool {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	pool, err := sqlpool.Open(db.Driver, db.DSN(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

func TestTransfersWithRandomDeadlinesKeepTheTotal(t *testing.T) {
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		bank.Transfer(t, openPool(t, target, sqlpool.Config{MaxOpen: 6}), true, target)
	})
}

func TestWrongPasswordFailsWithTheDriversError(t *testing.T) {
	server.EachTarget(t, func(t *testing.T, target server.Database) {
		target.Password = "not-the-password"
		want := target.Open(t).Ping()
		require.Error(t, want)

		got := openPool(t, target, sqlpool.Config{AcquireTimeout: -1}).DB().Ping()
		require.IsType(t, want, got)
		require.EqualError(t, got, want.Error())
	})
}
