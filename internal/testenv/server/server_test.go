package server

import (
	"database/sql"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) { Main(m) }

func mustExec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		require.NoError(t, err, statement)
	}
}

func queryString(t *testing.T, db *sql.DB, query string) (value string) {
	t.Helper()
	require.NoError(t, db.QueryRow(query).Scan(&value), query)
	return value
}

func TestOrdinaryAccountOwnsItsDatabaseAndNothingElse(t *testing.T) {
	EachTarget(t, func(t *testing.T, d Database) {
		db := d.Open(t)
		mustExec(t, db, "CREATE TABLE t (n int)", "INSERT INTO t VALUES (7)")
		require.Equal(t, "7", queryString(t, db, "SELECT n FROM t"))

		_, err := db.Exec("CREATE USER intruder")
		require.ErrorContains(t, err, "denied")

		d.Password = "wrong"
		require.ErrorContains(t, d.Open(t).Ping(), "password")
	})
}

func TestAcknowledgedCommitsSurviveKillAndStop(t *testing.T) {
	for _, kind := range Kinds {
		t.Run(string(kind), func(t *testing.T) {
			s := New(t, kind, Options{Durable: true, Settings: map[string]string{"max_connections": "37"}})
			db := s.Database().Open(t)
			mustExec(t, db, "CREATE TABLE t (n int)", "INSERT INTO t VALUES (7)")
			session, err := db.Conn(t.Context())
			require.NoError(t, err)
			defer session.Close()

			s.Kill()
			require.Error(t, session.PingContext(t.Context()), "a session outlived Kill")
			require.NoError(t, s.Restart())
			require.Equal(t, "7", queryString(t, s.Admin(), "SELECT n FROM t"))

			require.NoError(t, s.Restart())
			limit := "SELECT @@max_connections"
			if kind == Postgres {
				limit = "SHOW max_connections"
			}
			require.Equal(t, "37", queryString(t, s.Admin(), limit))

			require.NoError(t, s.Close())
			require.NoDirExists(t, s.dir.path)
			l, err := net.Listen("tcp", s.Addr())
			require.NoError(t, err, "the port is still held")
			l.Close()
		})
	}
}
