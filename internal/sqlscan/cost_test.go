package sqlscan

import (
	"fmt"
	"strings"
	"testing"
)

// Two statements of 200 bytes. The filter clears the first; the second must be split into tokens.
const (
	ordinary = "SELECT o.id, o.created_at, o.total_cents, c.display_name FROM orders o JOIN customers c ON c.id = o.customer_id " +
		"WHERE o.status = 'paid' AND o.created_at > ? ORDER BY o.created_at DESC LIMIT 50 OFFSET 0"
	suspicious = "SELECT o.id, o.created_at, o.total_cents, c.display_name FROM orders o JOIN customers c ON c.id = o.customer_id " +
		"WHERE c.hobby = 'chess; swimming' AND o.attempts > ? ORDER BY o.created_at DESC LIMIT 500"
)

// hugeTexts returns awkward texts of about the given size.
func hugeTexts(size int) map[string]string {
	fill := func(unit string) string { return strings.Repeat(unit, size/len(unit)) }
	return map[string]string{
		"rows":       "INSERT INTO t VALUES " + fill("(1,'some words'),") + "(1,'')",
		"quotes":     "INSERT INTO t VALUES " + fill(`('a@b; temp','it\'s'),`) + "(1,'')",
		"statements": fill("SET a = 1; BEGIN; COMMIT;"),
		"comments":   strings.Repeat("/*", size/4) + strings.Repeat("*/", size/4) + " SELECT 1",
		"calls":      "SELECT " + fill("get_lock(set_config("),
		"programs":   fill("CREATE TRIGGER g IF a THEN DO 1; "),
		"dollars":    "DO " + fill("$a$b"),
	}
}

func TestOrdinarySQLAllocatesNothing(t *testing.T) {
	for _, l := range languages {
		for _, query := range append([]string{ordinary, suspicious, `SELECT 'a@b; temp', 'C:\'`}, l.cases[""][0]) {
			if n := testing.AllocsPerRun(10, func() { l.inspect(query) }); n != 0 {
				t.Errorf("%s: %v allocations for %q", l.name, n, query)
			}
		}
	}
}

func TestMemoryDoesNotGrowWithTheText(t *testing.T) {
	small := hugeTexts(1 << 14)
	for name, large := range hugeTexts(1 << 17) {
		for _, l := range languages {
			few := testing.AllocsPerRun(1, func() { l.inspect(small[name]) })
			if many := testing.AllocsPerRun(1, func() { l.inspect(large) }); many > few {
				t.Errorf("%s, %s: %v allocations, then %v", l.name, name, few, many)
			}
		}
	}
}

func BenchmarkInspect(b *testing.B) {
	for _, l := range languages[:2] {
		for _, c := range [][2]string{{"short", "SELECT 1"}, {"ordinary", ordinary}, {"suspicious", suspicious}, {"set", "SET a = 1"}} {
			b.Run(l.name+"/"+c[0], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					l.inspect(c[1])
				}
			})
		}
	}
}

// BenchmarkHuge shows linear time as the same MB/s at both sizes. At 4 MB, "comments" nests a million deep.
func BenchmarkHuge(b *testing.B) {
	for _, megabytes := range []int{4, 64} {
		for name, query := range hugeTexts(megabytes << 20) {
			for _, l := range languages[:2] {
				b.Run(fmt.Sprintf("%s/%s/%dMB", l.name, name, megabytes), func(b *testing.B) {
					b.SetBytes(int64(len(query)))
					b.ReportAllocs()
					for b.Loop() {
						l.inspect(query)
					}
				})
			}
		}
	}
}
