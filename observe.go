package sqlpool

import (
	"log/slog"
	"slices"
	"time"
)

// Observer receives each sample of the histograms in [Stats], for metrics systems that take only single samples.
// Its functions run on the path of queries, so they must be quick and safe for concurrent use. Any may be nil.
type Observer struct {
	Wait func(time.Duration) // a wait for a connection has ended, well or not
	Hold func(time.Duration) // a borrower has given a connection back
	Dial func(time.Duration) // a connection has been opened
}

// Observe sends samples to o until stop is called.
func (p *Pool) Observe(o Observer) (stop func()) {
	p.changeObservers(func(all []*Observer) []*Observer { return append(all, &o) })
	return func() {
		p.changeObservers(func(all []*Observer) []*Observer {
			return slices.DeleteFunc(all, func(other *Observer) bool { return other == &o })
		})
	}
}

func (p *Pool) changeObservers(change func([]*Observer) []*Observer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []*Observer
	if current := p.observers.Load(); current != nil {
		all = slices.Clone(*current)
	}
	all = change(all)
	p.observers.Store(&all)
}

// observe must not be called under the pool's mutex.
func (p *Pool) observe(kind func(*Observer) func(time.Duration), sample time.Duration) {
	if all := p.observers.Load(); all != nil {
		p.notify(*all, kind, sample)
	}
}

func (p *Pool) notify(all []*Observer, kind func(*Observer) func(time.Duration), sample time.Duration) {
	defer func() {
		if value := recover(); value != nil { // or the connection in hand would be lost
			p.log.warn("an Observer panicked", slog.Any("panic", value))
		}
	}()
	for _, o := range all {
		if receive := kind(o); receive != nil {
			receive(max(sample, 0))
		}
	}
}

func waitSample(o *Observer) func(time.Duration) { return o.Wait }
func holdSample(o *Observer) func(time.Duration) { return o.Hold }
func dialSample(o *Observer) func(time.Duration) { return o.Dial }
