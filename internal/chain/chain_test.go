package chain_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sqlpool/sqlpool/internal/chain"
)

type item struct {
	link chain.Link[item]
	id   int
}

func TestAChainAgreesWithASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	items := make([]item, 5)
	var c chain.Chain[item]
	var model []*item
	for range 1000 {
		it := &items[rng.IntN(len(items))]
		at := slices.Index(model, it)
		require.Equal(t, at >= 0, it.link.Linked())
		switch {
		case at >= 0:
			c.Remove(&it.link)
			model = slices.Delete(model, at, at+1)
		case rng.IntN(2) == 0:
			c.Append(&it.link, it)
			model = append(model, it)
		default:
			c.Prepend(&it.link, it)
			model = slices.Insert(model, 0, it)
		}
		var first, last *item
		if len(model) > 0 {
			first, last = model[0], model[len(model)-1]
		}
		require.True(t, slices.Equal(model, slices.Collect(c.All())))
		require.Equal(t, len(model), c.Len())
		require.Same(t, first, c.First())
		require.Same(t, last, c.Last())
	}
}

func TestALoopMayRemoveItsElementAndStopEarly(t *testing.T) {
	var c chain.Chain[item]
	for id := range 5 {
		it := &item{id: id}
		c.Append(&it.link, it)
	}
	for it := range c.All() {
		if it.id == 3 {
			break
		}
		c.Remove(&it.link)
	}
	require.Equal(t, 2, c.Len())
	require.Equal(t, 3, c.First().id)
}

func TestJoiningAndLeavingAllocateNothing(t *testing.T) {
	c, it := new(chain.Chain[item]), new(item)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		c.Append(&it.link, it)
		c.Remove(&it.link)
	}))
}
