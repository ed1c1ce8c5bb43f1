package operating

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

var (
	mysqlKinds = []server.Kind{server.MariaDB, server.MySQL, server.MySQL84}

	errNoRoom = &mysql.MySQLError{Number: 1461}
)

func createNumbers(t *testing.T, d server.Database) {
	t.Helper()
	run(t, d.Open(t), "CREATE TABLE numbers (n INT PRIMARY KEY)", "INSERT INTO numbers VALUES (0), (1), (2), (3), (4), (5), (6)")
}

// lookUp returns a request that runs one of so many distinct queries and checks its answer.
func lookUp(db *sql.DB, distinct int) func(int) error {
	return func(request int) error {
		addend, n := request%distinct, request%7
		var got int
		err := db.QueryRow(fmt.Sprintf("SELECT n + %d FROM numbers WHERE n = ?", addend), n).Scan(&got)
		if err == nil && got != n+addend {
			return fmt.Errorf("%d + %d came back as %d", n, addend, got)
		}
		return err
	}
}

func preparedOn(t *testing.T, s *server.Server) (count int) {
	t.Helper()
	require.NoError(t, s.Admin().QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(new(string), &count))
	return count
}

// tryPrepare is another client's call with an argument.
func tryPrepare(other *sql.DB) error { return errOf(other.Exec("DO ?", 1)) }

func TestTheCacheSharesASmallStatementLimit(t *testing.T) {
	const size = 8
	eachOwnServer(t, mysqlKinds, nil, func(t *testing.T, s *server.Server) {
		d := s.Database()
		createNumbers(t, d)
		other := d.Open(t)
		setLimit := func(t *testing.T, n int) { run(t, s.Admin(), fmt.Sprint("SET GLOBAL max_prepared_stmt_count = ", n)) }
		open := func(t *testing.T, limit int, cfg sqlpool.Config) *sqlpool.Pool {
			await(t, "earlier clients have gone", func() bool { return preparedOn(t, s) == 0 })
			setLimit(t, limit)
			cfg.MaxOpen = size
			return openPool(t, d, cfg)
		}

		t.Run("from the start", func(t *testing.T) {
			pool := open(t, 40, sqlpool.Config{})
			l, peak := startLoad(t, 32, lookUp(pool.DB(), 300)), 0
			await(t, "the cache has grown", func() bool {
				require.NoError(t, tryPrepare(other))
				peak = max(peak, preparedOn(t, s))
				return l.served.Load() > 3000 && peak >= 15
			})
			served := l.stop()
			require.LessOrEqual(t, peak, 20+size+1)
			require.Positive(t, pool.Stats().StatementEvictions)
			t.Logf("%d requests, at most %d statements on the server", served, peak)
		})

		t.Run("lowered under load", func(t *testing.T) {
			l := startLoad(t, 32, lookUp(open(t, 16382, sqlpool.Config{}).DB(), 300))
			await(t, "the cache has grown", func() bool { return preparedOn(t, s) > 200 })
			setLimit(t, 40)
			l.serve(1000)
			await(t, "the cache has shrunk", func() bool { return preparedOn(t, s) <= 20+size })
			require.NoError(t, tryPrepare(other))
		})

		t.Run("used up by others under load", func(t *testing.T) {
			const limit = 100
			pool := open(t, limit, sqlpool.Config{})
			l := startLoad(t, 32, lookUp(pool.DB(), 300))
			await(t, "the cache has grown", func() bool { return preparedOn(t, s) > 2*size })
			greedy, err := d.Open(t).Begin()
			require.NoError(t, err)
			defer greedy.Rollback()
			// It leaves one for each connection, which database/sql alone would need too.
			for range limit - size {
				await(t, "the cache makes room", func() bool {
					_, err := greedy.Prepare("DO ?")
					require.True(t, err == nil || errors.Is(err, errNoRoom), err)
					return err == nil
				})
			}
			l.serve(1000)
		})

		t.Run("lowered while idle", func(t *testing.T) {
			request := lookUp(open(t, 16382, sqlpool.Config{CheckInterval: 100 * time.Millisecond}).DB(), 50)
			for n := range 150 {
				require.NoError(t, request(n))
			}
			require.Greater(t, preparedOn(t, s), 40)
			setLimit(t, 40)
			await(t, "another client can prepare", func() bool { return tryPrepare(other) == nil })
		})
	})
}

func TestTheCacheLeavesTheLastStatementsCountsAlone(t *testing.T) {
	server.Each(t, mysqlKinds, func(t *testing.T, d server.Database) {
		createNumbers(t, d)
		db := openPool(t, d, sqlpool.Config{MaxOpen: 1}).DB()
		// Long enough for the pool to count the server's statements again, with a new text to admit when it does.
		for n, start := 0, time.Now(); time.Since(start) < 1500*time.Millisecond; n++ {
			query := fmt.Sprintf("SELECT SQL_CALC_FOUND_ROWS %d FROM numbers WHERE n > ? LIMIT 1", n/2)
			scan[int](t, db.QueryRow(query, 1))
			require.Equal(t, 5, scan[int](t, db.QueryRow("SELECT FOUND_ROWS()")))
			time.Sleep(20 * time.Millisecond)
		}
	})
}
