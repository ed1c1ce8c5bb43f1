package stmtcache_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/stmtcache"
)

func TestATextRepeatsFromItsSecondSightingUntilRefused(t *testing.T) {
	var s stmtcache.Sightings
	require.False(t, s.Repeats("a"))
	require.True(t, s.Repeats("a"))
	s.Refuse("a")
	require.False(t, s.Repeats("a"))
	require.False(t, s.Repeats("a"))
}

func TestTextsThatComeOnceNeitherRepeatNorKeepOutOneInUse(t *testing.T) {
	var s stmtcache.Sightings
	mistaken, recognised := 0, 0
	for i := range 10000 {
		if s.Repeats(fmt.Sprint("SELECT ", i)) {
			mistaken++
		}
		if s.Repeats("in use") {
			recognised++
		}
	}
	require.Less(t, mistaken, 3)
	require.Greater(t, recognised, 9900)
}
