package sessions

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

func TestMySQLBaselineSurvives(t *testing.T) {
	server.Each(t, mysqlKinds, func(t *testing.T, d server.Database) {
		furnish(t, d)
		s := open(t, d, d.DSN("group_concat_max_len=77", "multiStatements=true"),
			`SET @text = 'it''s \\ é' COLLATE utf8mb4_bin, @exact = 1.50, sql_mode = '', character_set_results = NULL`,
			"CREATE TEMPORARY TABLE kept SELECT 5 a", "PREPARE kept FROM 'SELECT 6'", "SET ROLE reader")
		const probe = "SELECT @text, COLLATION(@text), @exact, @@sql_mode, @@character_set_results, @@group_concat_max_len, CURRENT_ROLE(), a FROM kept"
		want, id := s.next(probe), s.id()
		require.Contains(t, want, `it's \ é utf8mb4_bin 1.50  NULL 77`)
		for range 2 {
			s.lease("SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES', group_concat_max_len = DEFAULT", "SET NAMES latin1",
				"SET @TEXT = 1; SELECT @exact := 'x'", "CREATE TEMPORARY TABLE other (a INT)", "PREPARE other FROM 'SELECT 1'")
			assert.Equal(t, want, s.next(probe))
			assert.Equal(t, "6", s.next("EXECUTE kept"))
			assert.Equal(t, id, s.id())
		}
		for _, damage := range []string{"DROP TABLE kept", "DEALLOCATE PREPARE kept", "PREPARE KEPT FROM 'SELECT 0'"} {
			s.lease(damage)
			assert.Equal(t, want, s.next(probe), damage)
			assert.Equal(t, "6", s.next("EXECUTE kept"), damage)
		}
	})
}

func TestPostgresBaselineSurvives(t *testing.T) {
	eachPostgresDriver(t, func(t *testing.T, d server.Database) {
		furnish(t, d)
		s := open(t, d, d.DSN("application_name=dsn", "app.dsn=1"),
			`SET app.text = 'it''s \ é'`, "SET work_mem = '2MB'", "SET ROLE reader", "LISTEN kept",
			"CREATE TEMP TABLE kept AS SELECT 5 a", "PREPARE kept AS SELECT 6", "DECLARE kept CURSOR WITH HOLD FOR SELECT 1")
		const probe = `SELECT current_setting('app.text'), current_setting('app.dsn'), current_setting('application_name'),
			current_setting('work_mem'), current_user, ARRAY(SELECT pg_listening_channels())::text,
			ARRAY(SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema())::text,
			ARRAY(SELECT name FROM pg_prepared_statements WHERE from_sql)::text, ARRAY(SELECT name FROM pg_cursors WHERE is_holdable)::text`
		const want = `it's \ é 1 dsn 2MB reader {kept} {kept} {kept} {kept}`
		id := s.id()
		for range 2 {
			s.lease("SET app.text = ''; SET app.dsn = 2; SET application_name = x; RESET work_mem", "LISTEN other",
				`CREATE TEMP TABLE "a""b" (a serial PRIMARY KEY)`, "CREATE FUNCTION pg_temp.f(int) RETURNS int AS 'SELECT 1' LANGUAGE sql",
				"PREPARE other AS SELECT 1", "DECLARE other CURSOR WITH HOLD FOR SELECT 1", "RESET ROLE", "SET search_path = nowhere")
			assert.Equal(t, want, s.next(probe))
			assert.Equal(t, id, s.id())
		}
		for _, damage := range []string{"DROP TABLE kept", "UNLISTEN *", "CLOSE kept", "DEALLOCATE kept", "RESET ALL", "DISCARD ALL"} {
			s.lease(damage)
			assert.Equal(t, want, s.next(probe), damage)
		}
	})
}

func TestPostgresLocalValueNeverBecomesTheBaseline(t *testing.T) {
	eachPostgresDriver(t, func(t *testing.T, d server.Database) {
		s := open(t, d, d.DSN())
		s.lease("BEGIN", "SET LOCAL app.tenant = 'first'", "SET app.tenant = 'second'", "COMMIT")
		assert.Empty(t, s.next("SELECT coalesce(current_setting('app.tenant', true), '')"))
	})
}

func TestSavingValuesLeavesAnswersAlone(t *testing.T) {
	server.Each(t, mysqlKinds, func(t *testing.T, d server.Database) {
		furnish(t, d)
		script := func(s *subject) (got string) {
			s.with(func(q querier) {
				run(t, q, "DELETE FROM t", "INSERT INTO t VALUES (1), (2), (3)", "SET @rows = ROW_COUNT()",
					"SELECT SQL_CALC_FOUND_ROWS a FROM t LIMIT 1", "SET time_zone = '+01:00'", "SET @found = FOUND_ROWS()",
					"UPDATE t SET a = a + 1", "SET @kept = ROW_COUNT(), sql_mode = ''",
					"DO 1 + 'x'", "SET @warnings = @@warning_count, unique_checks = 0")
				got = answer(t, q, "SELECT @rows, @found, @kept, @warnings")
			})
			return got
		}
		s := open(t, d, d.DSN(), "SET @kept = 'baseline'")
		assert.Equal(t, script(plain(t, d, d.DSN())), script(s))
		assert.Equal(t, "baseline NULL 1", s.next("SELECT @kept, @rows, @@unique_checks"))
	})
}

func TestMySQLLockOnTheDBOutlivesLeases(t *testing.T) {
	server.Each(t, mysqlKinds, func(t *testing.T, d server.Database) {
		const held = "SELECT IS_USED_LOCK('kept') IS NOT NULL, IS_USED_LOCK('named') IS NOT NULL, IS_USED_LOCK('computed') IS NOT NULL"
		s := open(t, d, d.DSN())
		s.direct("DO GET_LOCK(?, 0)", "kept")
		s.lease("DO GET_LOCK('named', 0), GET_LOCK('named', 0)")
		assert.Equal(t, "1 0 0", s.next(held))
		s.lease("DO GET_LOCK(LOWER('COMPUTED'), 0)")
		assert.Equal(t, "1 0 1", s.next(held))
		s.direct("DO RELEASE_LOCK('kept')")
		assert.Equal(t, "0 0 0", s.next(held))

		s.direct("DO GET_LOCK(LOWER(?), 0)", "KEPT")
		s.lease("DO GET_LOCK('named', 0)", "DO GET_LOCK('kept', 0)", "DO RELEASE_LOCK('kept')")
		assert.Equal(t, "1 1 0", s.next(held))
		s.direct("DO RELEASE_LOCK(LOWER(?))", "KEPT")
		assert.Equal(t, "0 0 0", s.next(held))
	})
}

func TestPostgresLockOnTheDBOutlivesLeases(t *testing.T) {
	eachPostgresDriver(t, func(t *testing.T, d server.Database) {
		s := open(t, d, d.DSN())
		s.direct("SELECT pg_advisory_lock($1)", int64(42))
		s.lease("SELECT pg_advisory_lock(-5), pg_advisory_lock(-5), pg_advisory_lock_shared(-1, 2), pg_advisory_lock(-9223372036854775808)")
		assert.Equal(t, "42", s.next("SELECT objid::int8 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"))
		s.direct("SELECT pg_advisory_unlock(42)")
		assert.Equal(t, "0", s.next(countLocks))
	})
}

func TestChangeOnTheDBJoinsTheBaseline(t *testing.T) {
	server.EachTarget(t, func(t *testing.T, d server.Database) {
		s := open(t, d, d.DSN())
		set, show := s.choose("SET div_precision_increment = ", "SET app.n = "), s.choose("SELECT @@div_precision_increment", "SHOW app.n")
		id := s.id()
		s.lease(set + "1")
		s.direct(set + "2")
		s.lease(set + "3")
		assert.Equal(t, "2", s.next(show))

		// A transaction on the DB, which one connection allows, is left alone too.
		s.direct("CREATE TABLE t (a INT)")
		s.direct("BEGIN")
		s.direct("INSERT INTO t VALUES (1)")
		s.lease(set + "2")
		assert.Equal(t, "1", s.next(countRows))
		s.direct("ROLLBACK")
		assert.Equal(t, "0", s.next(countRows))
		assert.Equal(t, id, s.id())
	})
}
