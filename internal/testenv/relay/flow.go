package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	readSize = 32 << 10
	// maxInFlight is the number of reads that one direction can hold back.
	maxInFlight = 4096
)

type flow struct {
	relay    *Relay
	client   *net.TCPConn
	ctx      context.Context // ends when the flow is reset
	cancel   context.CancelFunc
	silenced atomic.Bool
	inBurst  atomic.Bool // the client was the last to send

	mu     sync.Mutex
	target *net.TCPConn // nil until dialled
}

// A packet is the outcome of one read: bytes, or the end of the stream.
type packet struct {
	data []byte
	end  error
	due  time.Time
}

func newFlow(r *Relay, client *net.TCPConn) *flow {
	ctx, cancel := context.WithCancel(context.Background())
	return &flow{relay: r, client: client, ctx: ctx, cancel: cancel}
}

// run returns once both sides have closed, or the flow is reset.
func (f *flow) run(addr string) {
	defer f.reset()
	if f.silenced.Load() {
		_, _ = io.Copy(io.Discard, f.client) // until the client gives up
		return
	}
	target, err := f.dial(addr)
	if err != nil {
		return
	}
	var directions sync.WaitGroup
	for _, ends := range [][2]*net.TCPConn{{f.client, target}, {target, f.client}} {
		link := make(chan *packet, maxInFlight)
		directions.Go(func() { f.receive(ends[0], link) })
		directions.Go(func() { f.deliver(ends[1], link) })
	}
	directions.Wait()
	// Closed in good order, they still send what the kernel has queued.
	_, _ = f.client.Close(), target.Close()
}

func (f *flow) dial(addr string) (*net.TCPConn, error) {
	conn, err := new(net.Dialer).DialContext(f.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.target = conn.(*net.TCPConn)
	return f.target, f.ctx.Err()
}

func (f *flow) receive(from *net.TCPConn, link chan<- *packet) {
	defer close(link)
	buf := make([]byte, readSize)
	for {
		n, err := from.Read(buf)
		if n > 0 {
			fromClient := from == f.client
			if wasInBurst := f.inBurst.Swap(fromClient); fromClient && !wasInBurst {
				f.relay.roundTrips.Add(1)
			}
		}
		due := time.Now().Add(time.Duration(f.relay.delay.Load()))
		link <- &packet{data: bytes.Clone(buf[:n]), end: err, due: due}
		if err != nil {
			return
		}
	}
}

// deliver ignores failed writes: the read on the same socket fails too, and
// reports it behind the bytes that are still on their way.
func (f *flow) deliver(to *net.TCPConn, link <-chan *packet) {
	var clock alarm
	defer clock.close()
	for p := range link {
		if wait := time.Until(p.due); wait > 0 && f.ctx.Err() == nil {
			clock.sleep(f.ctx, wait)
		}
		switch {
		case f.silenced.Load():
		case p.end == nil:
			_, _ = to.Write(p.data)
		case errors.Is(p.end, io.EOF):
			_ = to.CloseWrite()
		default:
			f.reset()
		}
	}
}

func (f *flow) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	abort(f.client)
	if f.target != nil {
		abort(f.target)
	}
	// Last, or bytes that are being held back would be let through early.
	f.cancel()
}

// abort closes conn with a TCP reset, unless it is closed already.
func abort(conn *net.TCPConn) { _, _ = conn.SetLinger(0), conn.Close() }
