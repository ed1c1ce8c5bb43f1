package sessions

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

// Each variable that the server lists is given a few values, of which it may accept some.
func TestEveryMySQLVariableGoesBack(t *testing.T) {
	moving := []string{"timestamp", "pseudo_thread_id", "rand_seed1", "rand_seed2", "statement_id", "warning_count", "error_count"}
	server.Each(t, mysqlKinds, func(t *testing.T, d server.Database) {
		s := open(t, d, d.DSN())
		others := "SHOW VARIABLES WHERE variable_name NOT IN ('" + strings.Join(moving, "','") + "')"
		want := s.next(others)
		var names, costly []string
		rows, err := s.db.QueryContext(t.Context(), others)
		require.NoError(t, err)
		defer func() { require.NoError(t, rows.Close()) }()
		for rows.Next() {
			var name string
			require.NoError(t, rows.Scan(&name, new(any)))
			names = append(names, name)
		}
		require.NoError(t, rows.Err())

		accepted := 0
		for _, name := range names {
			id, before := s.id(), accepted
			for _, value := range []string{"0", "1", "20000", "''", "'latin1'"} {
				s.with(func(q querier) {
					if _, err := q.ExecContext(t.Context(), "SET SESSION "+name+" = "+value); err == nil {
						accepted++
					}
				})
			}
			if s.id() != id {
				costly = append(costly, name)
			}
			if accepted > before {
				require.True(t, want == s.next(others), name)
			}
		}
		assert.Greater(t, accepted, 200)
		// Anyone may turn require_row_format on, but only an administrator may turn it off.
		assert.Subset(t, []string{"insert_id", "require_row_format", "character_set_database", "collation_database"}, costly)
	})
}

func TestMariaDBModesDoNotDisturbTheReset(t *testing.T) {
	d := server.Fresh(t, server.MariaDB)
	s := open(t, d, d.DSN(), "SET sql_mode = '', @a = ''")
	id := s.id()
	s.lease("SET sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL'", "SET @a = 1, time_zone = '+01:00'")
	assert.Equal(t, "0 0 SYSTEM", s.next("SELECT LENGTH(@@sql_mode), LENGTH(@a), @@time_zone"))
	assert.Equal(t, id, s.id())
}
