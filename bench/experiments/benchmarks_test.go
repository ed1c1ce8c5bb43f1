package experiments

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/bench/internal/lab"
)

func BenchmarkOverhead(b *testing.B)    { benchmarkSpins(b, overheadSpins) }
func BenchmarkConnections(b *testing.B) { benchmarkSpins(b, bySize) }
func BenchmarkWaiters(b *testing.B)     { benchmarkSpins(b, byWaiters) }

// subName keeps the slash of "database/sql" from reading as a level of sub-benchmark.
func subName(inCase string, who lab.Contender) string {
	return strings.ReplaceAll(inCase+"/"+strings.ReplaceAll(who.Name, "/", "-"), ",", "")
}

func benchmarkSpins(b *testing.B, spins []spin) {
	for _, s := range spins {
		for _, who := range s.contenders {
			b.Run(subName(s.name, who), func(b *testing.B) {
				b.ReportAllocs()
				require.NoError(b, s.with(who, func(sp spinner) error {
					defer b.StopTimer()
					_, err := sp.run((b.N+s.goroutines-1)/s.goroutines, new(atomic.Bool), b.ResetTimer)
					return err
				}))
			})
		}
	}
}

func BenchmarkMemory(b *testing.B) {
	for _, f := range footprints {
		for _, who := range []lab.Contender{ours, tuned} {
			b.Run(subName(f.name, who), func(b *testing.B) {
				var sum float64
				for b.Loop() {
					bytes, err := f.measure(who, f.n)
					require.NoError(b, err)
					sum += bytes
				}
				b.ReportMetric(0, "ns/op") // hides it
				b.ReportMetric(sum/float64(b.N*f.n), "heap-B")
			})
		}
	}
}

func BenchmarkScan(b *testing.B) {
	for _, t := range allTexts() {
		b.Run(t.name, func(b *testing.B) {
			query := t.make()
			b.SetBytes(int64(len(query)))
			b.ReportAllocs()
			b.ResetTimer()
			require.NoError(b, t.scan(query, b.N))
		})
	}
}

func TestSpinsTakeEveryStepOfTheirQuota(t *testing.T) {
	for _, s := range append([]spin{bySize[0], byWaiters[0]}, overheadSpins...) {
		for _, who := range s.contenders {
			assert.NoError(t, s.with(who, func(sp spinner) error {
				steps, err := sp.run(3, new(atomic.Bool), func() {})
				assert.EqualValues(t, 3*s.goroutines, steps, subName(s.name, who))
				return err
			}))
		}
	}
}

func TestOrdinarySQLHasTheLengthInItsName(t *testing.T) { assert.Len(t, ordinarySQL, 200) }
