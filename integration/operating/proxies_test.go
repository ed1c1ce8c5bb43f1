package operating

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/integration/internal/bank"
)

func TestTransfersThroughAProxyKeepTheTotal(t *testing.T) {
	eachProxy(t, func(t *testing.T, r route) {
		bank.Transfer(t, r.open(t, sqlpool.Config{MaxOpen: 6}), !r.pooled, r.backends...)
	})
}

func TestAWrongPasswordFailsThroughAProxyWithTheDriversError(t *testing.T) {
	eachProxy(t, func(t *testing.T, r route) {
		r.front.Password = "not-the-password"
		want := r.front.Open(t, r.params...).Ping()
		require.Error(t, want)
		require.EqualError(t, r.open(t, sqlpool.Config{}).DB().Ping(), want.Error())
	})
}

func TestATransactionLeftOpenBehindAProxyIsRolledBack(t *testing.T) {
	eachProxy(t, func(t *testing.T, r route) {
		ctx, j, pool := t.Context(), newJournal(t, r.backends...), r.open(t, sqlpool.Config{MaxOpen: 2})
		bare := func(conn *sqlpool.Conn, n int) {
			require.NoError(t, errOf(conn.ExecContext(ctx, "BEGIN")))
			require.NoError(t, errOf(conn.ExecContext(ctx, j.insert, n)))
		}
		for _, leave := range []func(*sqlpool.Conn, int){
			bare,
			func(conn *sqlpool.Conn, n int) {
				bare(conn, n)
				require.Error(t, errOf(conn.ExecContext(ctx, j.insert, n)))
			},
			func(conn *sqlpool.Conn, n int) {
				tx, err := conn.BeginTx(ctx, nil)
				require.NoError(t, err)
				require.NoError(t, errOf(tx.Exec(j.insert, n)))
			},
		} {
			conns := hold(t, pool, 2)
			for n, conn := range conns {
				leave(conn, n)
			}
			release(conns)
			conns = hold(t, pool, 2)
			for _, conn := range conns {
				require.NoError(t, errOf(conn.ExecContext(ctx, "COMMIT")))
			}
			release(conns)
			j.requireTotal(t, 0)
		}
		requireOpened(t, pool, 2)
		require.ErrorIs(t, errOf(pool.DB().Exec("BEGIN")), sqlpool.ErrSessionStatement)
	})
}

// abandon cancels a statement on conn once it waits for a lock, and releases conn.
func abandon(t *testing.T, conn *sqlpool.Conn, statement string, waits func() bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- errOf(conn.ExecContext(ctx, statement)) }()
	await(t, "the statement waits", waits)
	cancel()
	require.Error(t, <-ended)
	conn.Release()
}
