package dialect

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestMySQLReusable(t *testing.T) {
	for _, group := range []struct {
		mysql, mariaDB bool
		queries        []string
	}{
		{true, true, []string{
			"SELECT name FROM users WHERE id = ?",
			"select * from `users` where `users`.`id`=? and `users`.`deleted_at` is null order by `users`.`id` limit ?",
			"-- name: Get :one\nSELECT 'a@b', '?+' /* @x ? */ FROM t WHERE a >= ? AND b NOT LIKE ? # @y",
			"(SELECT a FROM t WHERE a NOT IN (?, 1, ?)) UNION (SELECT a FROM u WHERE b BETWEEN ? AND ?) LIMIT ?, ?",
			"WITH w AS (SELECT a FROM t WHERE b <=> ?) SELECT * FROM w LIMIT ? OFFSET ? FOR UPDATE;",
			"INSERT INTO t (a, b) VALUES (?, NOW()), (?, ?) ON DUPLICATE KEY UPDATE n = n + ?, b = ?",
			"UPDATE t SET n = n - ?, note = 'it''s' WHERE id = ?",
			"REPLACE INTO t SET a = ?",
			"DELETE FROM t WHERE (a < ? OR b != ?)",
		}},
		{false, true, []string{
			"SELECT ?", "SELECT a, ?, b FROM t", "SELECT n + ? FROM t", "SELECT a = a + ? FROM t", "SELECT COALESCE(?, a) FROM t",
			"SELECT a FROM t WHERE a = ? + 1", "SELECT a FROM t WHERE a = ? COLLATE utf8mb4_bin", "SELECT a FROM t WHERE ? = a",
			"SELECT a FROM t WHERE 1 = ?", "SELECT a FROM t WHERE DATE(a) = ?", "SELECT a FROM t WHERE a = 1 AND ?",
			"SELECT a FROM t WHERE a IN (SELECT b, ?)", "INSERT INTO t VALUES (1, ABS(?))", "SELECT * FROM (VALUES ROW(?)) v",
			"UPDATE t SET a = b + ?",
		}},
		{false, false, []string{
			"", "(", "CALL p(?)", "SET a = ?", "SHOW TABLES LIKE ?", "DO 1", "SELECTED", "EXPLAIN SELECT a FROM t WHERE a = ?",
			"SELECT @v FROM t WHERE a = ?", "SELECT @@time_zone", "SELECT 1--@v",
			"SELECT a FROM t WHERE (a, b) IN ((?, ?))",
			"SELECT /*! @v, */ 1", "SELECT /*M! @v, */ 1", "SELECT /*+ SET_VAR(sql_mode='') */ 1",
			`SELECT 'a\', @v -- '`, "SELECT 'open", "SELECT /* open",
			"SELECT 1" + strings.Repeat(", 1", maxReusedText),
		}},
	} {
		for _, query := range group.queries {
			if mysql, mariaDB := MySQLReusable(query, false), MySQLReusable(query, true); mysql != group.mysql || mariaDB != group.mariaDB {
				t.Errorf("%.80q: reusable on MySQL %v, on MariaDB %v; want %v, %v", query, mysql, mariaDB, group.mysql, group.mariaDB)
			}
		}
	}
}

func shapeOf(value driver.Value, mariaDB bool) (string, bool) {
	shape, ok := AppendMySQLShape(nil, []driver.NamedValue{{Value: value}}, mariaDB)
	return string(shape), ok
}

func TestMySQLShapeSeparatesTypesNotValues(t *testing.T) {
	noon := time.Date(2024, 2, 29, 12, 0, 1, 0, time.UTC)
	midnight := noon.Truncate(24 * time.Hour)
	seen := map[string]driver.Value{}
	for _, alike := range [][]driver.Value{
		{int64(0), int64(math.MinInt64), int64(math.MaxInt64)},
		{uint64(0), uint64(math.MaxUint64)},
		{0.5, 1e300},
		{true, false},
		{nil, []byte(nil), json.RawMessage(nil)},
		{"", "Ann Lee", "42@example.com", "12 Main Street", "123f4567-e89b-12d3-a456-426614174000", []byte{}, json.RawMessage("[1]")},
		{noon, midnight.Add(1), noon.AddDate(-100, 0, 0)},
		{midnight, midnight.AddDate(-100, 0, 0)},
		{time.Date(2024, 2, 29, 0, 0, 0, 0, time.FixedZone("", 5*3600+45*60))},
	} {
		want, _ := shapeOf(alike[0], false)
		if other, taken := seen[want]; taken {
			t.Errorf("%#v and %#v share a shape", other, alike[0])
		}
		seen[want] = alike[0]
		for _, value := range alike {
			if got, ok := shapeOf(value, false); !ok || got != want {
				t.Errorf("%#v has shape %q, %v; want %q, as %#v", value, got, ok, want, alike[0])
			}
		}
	}
}

func TestMySQLShapeRefuses(t *testing.T) {
	check := func(onMariaDB bool, values ...driver.Value) {
		for _, value := range values {
			_, mysql := shapeOf(value, false)
			if _, mariaDB := shapeOf(value, true); mysql || mariaDB != onMariaDB {
				t.Errorf("%.40v: accepted on MySQL %v, on MariaDB %v", value, mysql, mariaDB)
			}
		}
	}
	check(true, "1", " -1.5", "1e5", "1e999x", []byte("007"), "2024-02-29", "2024-02-29T10:30:00Z", "10:30", ":30", strings.Repeat("9", 90)+"x")
	check(false, 1, struct{}{}, "é", []byte{0xff}, strings.Repeat("x", maxReusedBytes+1), time.Time{},
		time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), time.Date(2024, 2, 29, 10, 15, 0, 0, time.UTC))
	if _, ok := AppendMySQLShape(nil, []driver.NamedValue{{Name: "id", Value: int64(1)}}, true); ok {
		t.Error("a named argument was accepted")
	}
}

func TestMySQLShapeAcceptsMostRandomTokens(t *testing.T) {
	const tokens = 10000
	r := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for range tokens {
		if _, ok := shapeOf(fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()), false); !ok {
			refused++
		}
	}
	if refused > tokens/10 {
		t.Errorf("%d of %d hexadecimal tokens were refused", refused, tokens)
	}
}

func TestMySQLShapeAppendsWithoutAllocating(t *testing.T) {
	args := []driver.NamedValue{{Value: int64(1)}, {Value: "ann@example.com"}, {Value: []byte("abc")}, {Value: time.Unix(1e9, 1)}}
	key := append(make([]byte, 0, 16), "text"...)
	var shaped []byte
	if n := testing.AllocsPerRun(10, func() { shaped, _ = AppendMySQLShape(key, args, false) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	if !strings.HasPrefix(string(shaped), "text") || len(shaped) != len(key)+len(args) {
		t.Errorf("got %q", shaped)
	}
}

func BenchmarkMySQLShape(b *testing.B) {
	args := []driver.NamedValue{{Value: int64(1234)}}
	key := make([]byte, 0, 8)
	for b.Loop() {
		AppendMySQLShape(key, args, false)
	}
}

func BenchmarkMySQLReusable(b *testing.B) {
	for b.Loop() {
		MySQLReusable("SELECT id, name, email FROM users WHERE id = ?", false)
	}
}
