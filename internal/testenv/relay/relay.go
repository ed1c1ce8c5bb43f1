// Package relay is a loopback TCP relay that breaks on request, as networks do.
// A flow is one client's connection, with the relay's own to a target.
package relay

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Relay forwards flows to its targets. It is safe for concurrent use.
type Relay struct {
	addr       string
	delay      atomic.Int64 // a time.Duration
	roundTrips atomic.Int64
	running    sync.WaitGroup

	mu         sync.Mutex
	listener   net.Listener // nil while refusing
	targets    []string
	turn       int // index of the next flow's target
	flows      map[*flow]struct{}
	accepted   int
	blackHoled bool
	closed     bool
}

// Start listens on a free port. New flows go to the targets in turn. The
// caller must Close the relay.
func Start(target string, more ...string) (*Relay, error) {
	r := &Relay{flows: map[*flow]struct{}{}}
	r.PointAt(target, more...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.listenLocked("127.0.0.1:0"); err != nil {
		return nil, err
	}
	r.addr = r.listener.Addr().String()
	return r, nil
}

// New is Start for a test, and closes the relay when the test ends.
func New(t testing.TB, target string, more ...string) *Relay {
	t.Helper()
	r, err := Start(target, more...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// Addr is the host and port for clients to dial. It never changes.
func (r *Relay) Addr() string { return r.addr }

// PointAt sends new flows to the given targets in turn, beginning with the
// first. Open flows stay where they are.
func (r *Relay) PointAt(target string, more ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.targets, r.turn = slices.Concat([]string{target}, more), 0
}

// SetDelay holds back all bytes by d in each direction, so a round trip takes
// 2d longer. Bytes overlap in flight, as on a long link. Zero turns it off.
func (r *Relay) SetDelay(d time.Duration) { r.delay.Store(int64(d)) }

// Drop silences the open flows, as a NAT that forgets them does: their sockets
// stay open, and neither bytes nor a close get across. New flows work.
func (r *Relay) Drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropLocked()
}

// BlackHole is Drop for new flows too, until Heal. A dial succeeds, since the
// kernel answers it, and then hears nothing.
func (r *Relay) BlackHole() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blackHoled = true
	r.dropLocked()
}

// Reset ends the open flows with a TCP reset to both sides. New flows work.
func (r *Relay) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for f := range r.flows {
		r.resetLocked(f)
	}
}

// Refuse makes dials fail with "connection refused" until Heal. Open flows go on.
func (r *Relay) Refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuseLocked()
}

// Heal ends BlackHole and Refuse, and resets the silenced flows. The delay and
// the targets stay. It fails if the relay is closed or has lost its port.
func (r *Relay) Heal() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return net.ErrClosed
	}
	r.blackHoled = false
	for f := range r.flows {
		if f.silenced.Load() {
			r.resetLocked(f)
		}
	}
	if r.listener != nil {
		return nil
	}
	return r.listenLocked(r.addr)
}

// Close resets every flow, frees the port and waits for the relay's goroutines.
func (r *Relay) Close() {
	r.mu.Lock()
	r.closed = true
	r.refuseLocked()
	r.mu.Unlock()
	r.Reset()
	r.running.Wait()
}

// Accepted counts the flows since the start. Refused dials are not among them.
func (r *Relay) Accepted() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

// Open counts the flows that either side still holds, silenced ones included.
func (r *Relay) Open() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.flows)
}

// RoundTrips counts the bursts that clients have sent since the start. A burst
// ends when the target answers, so a message that gets no answer joins the next.
func (r *Relay) RoundTrips() int { return int(r.roundTrips.Load()) }

func (r *Relay) dropLocked() {
	for f := range r.flows {
		f.silenced.Store(true)
	}
}

func (r *Relay) resetLocked(f *flow) {
	f.reset()
	delete(r.flows, f)
}

func (r *Relay) refuseLocked() {
	if r.listener != nil {
		_ = r.listener.Close() // the port is freed regardless
		r.listener = nil
	}
}

func (r *Relay) listenLocked(addr string) error {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	r.listener = l
	r.running.Go(func() { r.accept(l) })
	return nil
}

func (r *Relay) accept(l net.Listener) {
	for {
		client, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			panic("relay: " + err.Error()) // a fault that nobody asked for would falsify the test
		}
		r.admit(client.(*net.TCPConn))
	}
}

func (r *Relay) admit(client *net.TCPConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		abort(client)
		return
	}
	f := newFlow(r, client)
	f.silenced.Store(r.blackHoled)
	target := r.targets[r.turn]
	r.turn = (r.turn + 1) % len(r.targets)
	r.accepted++
	r.flows[f] = struct{}{}
	r.running.Go(func() {
		f.run(target)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.flows, f)
	})
}
