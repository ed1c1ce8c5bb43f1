package sqlpool_test

import (
	"testing"
	"time"

	"github.com/sqlpool/sqlpool"
	"github.com/sqlpool/sqlpool/internal/fakedb"
)

// stallNoticed is the longest that the opener takes to stop counting on a dial.
const stallNoticed = 1250 * ms

func TestDialsBegunInABlackHoleDoNotDelayRecovery(t *testing.T) {
	for name, maxOpen := range map[string]int{"with room": 25, "with every slot taken": 2} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.openServer(sqlpool.Config{MaxOpen: maxOpen})
				r.fake.On(fakedb.Connect, fakedb.Stall(nil))
				waiters := r.requestN(2)
				sleep(3 * time.Second)
				r.LessOrEqual(r.counts().Dials, 2+3, "more than one new attempt a second")

				r.fake.On(fakedb.Connect, nil)
				sleep(stallNoticed)
				for _, w := range waiters {
					r.True(w.ended())
					r.NoError(w.err)
				}
				r.Zero(r.stats().DialFailures)
				r.LessOrEqual(r.counts().Peak, maxOpen)
			})
		})
	}
}

func TestDialsThatAreMerelySlowStillSucceed(t *testing.T) {
	simulateEach(t, map[string]int{"one slot": 1, "two slots": 2, "many": 25}, func(r *rig, maxOpen int) {
		r.openServer(sqlpool.Config{MaxOpen: maxOpen})
		r.fake.On(fakedb.Connect, fakedb.Delay(4*time.Second))
		first := r.requestN(3)[0]
		r.NoError(first.wait())
		r.Equal(4*time.Second, first.took)
	})
}

func TestAWithdrawnDialKeepsItsSlotUntilItEnds(t *testing.T) {
	simulate(t, func(r *rig) {
		r.openServer(sqlpool.Config{MaxOpen: 2})
		r.fake.On(fakedb.Connect, fakedb.Deaf(fakedb.Delay(5*time.Second)))
		waiters := r.requestN(2)
		sleep(4 * time.Second)
		r.Equal(2, r.counts().Dials)
		for _, w := range waiters {
			r.NoError(w.wait())
		}
		r.Equal(2, r.counts().Peak)
	})
}

func TestASlowDialIsNotDoubledWhereDataMayLiveInTheConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.open(sqlpool.Config{})
		r.fake.On(fakedb.Connect, fakedb.Delay(5*time.Second))
		r.exec(r.db, write)
		r.Equal(1, r.counts().Dials)
	})
}
