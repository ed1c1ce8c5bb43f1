package stmtcache

import (
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"
)

const (
	sightingSlots = 2048
	refused       = 1 // the low bit of a slot
)

var seed = maphash.MakeSeed()

// Sightings remembers in fixed memory which texts were seen lately, so that one which comes only once never
// displaces a statement that is in use. It may forget a text or mistake it for another, which costs only time.
// It is safe for concurrent use.
type Sightings struct{ slots [sightingSlots]atomic.Uint32 }

// Repeats notes text, and reports whether it was seen before and has not been refused.
func (s *Sightings) Repeats(text string) bool {
	slot, mark := s.find(text)
	if seen := slot.Load(); seen&^refused == mark {
		return seen == mark
	}
	slot.Store(mark)
	return false
}

// Refuse makes Repeats report false for text, for as long as it is remembered.
func (s *Sightings) Refuse(text string) {
	slot, mark := s.find(text)
	slot.Store(mark | refused)
}

// find returns the slot that holds text, or one for it. Each text has two, so that a pair cannot keep each other out.
func (s *Sightings) find(text string) (slot *atomic.Uint32, mark uint32) {
	hash := maphash.String(seed, text)
	mark = uint32(hash>>32) &^ refused
	choices := [2]*atomic.Uint32{&s.slots[hash%sightingSlots], &s.slots[hash>>16%sightingSlots]}
	for _, slot := range choices {
		if slot.Load()&^refused == mark {
			return slot, mark
		}
	}
	return choices[rand.N(2)], mark
}
