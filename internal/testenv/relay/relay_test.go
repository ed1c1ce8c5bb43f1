package relay

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 10 * time.Second

func listen(t testing.TB) *net.TCPListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func start(t testing.TB) (*Relay, *net.TCPListener) {
	t.Helper()
	l := listen(t)
	return New(t, l.Addr().String()), l
}

func dial(t testing.TB, r *Relay) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", r.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// connect opens a flow, which must arrive at l, and returns both its ends.
func connect(t testing.TB, r *Relay, l *net.TCPListener) (client, target net.Conn) {
	t.Helper()
	client = dial(t, r)
	require.NoError(t, l.SetDeadline(time.Now().Add(patience)))
	target, err := l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { target.Close() })
	pass(t, client, target)
	pass(t, target, client)
	return client, target
}

func send(t testing.TB, from net.Conn) {
	t.Helper()
	_, err := from.Write([]byte{'x'})
	require.NoError(t, err)
}

func read(conn net.Conn, wait time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func pass(t testing.TB, from, to net.Conn) {
	t.Helper()
	send(t, from)
	require.NoError(t, read(to, patience))
}

func requireSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	require.ErrorIs(t, read(conn, 50*time.Millisecond), os.ErrDeadlineExceeded)
}

func requireReset(t *testing.T, conn net.Conn) {
	t.Helper()
	require.ErrorIs(t, read(conn, patience), syscall.ECONNRESET)
}

func requireOpen(t *testing.T, r *Relay, want int) {
	t.Helper()
	require.Eventually(t, func() bool { return r.Open() == want }, patience, time.Millisecond)
}

func TestDropSwallowsBytesAndClosesButSparesNewFlows(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	r.Drop()
	send(t, target)
	requireSilence(t, client)
	send(t, client)
	client.Close()
	requireSilence(t, target)

	newClient, newTarget := connect(t, r, l)
	require.Equal(t, 2, r.Open())
	require.NoError(t, r.Heal())
	requireReset(t, target)
	require.Equal(t, 1, r.Open())
	pass(t, newClient, newTarget)
}

func TestBlackHoleSilencesNewFlowsUntilHealed(t *testing.T) {
	r, l := start(t)
	old, target := connect(t, r, l)
	r.BlackHole()
	send(t, target)
	requireSilence(t, old)

	client := dial(t, r)
	requireOpen(t, r, 2)
	require.NoError(t, l.SetDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := l.Accept()
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	requireSilence(t, client)

	require.NoError(t, r.Heal())
	requireReset(t, client)
	connect(t, r, l)
}

func TestResetReachesBothSides(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	r.Reset()
	requireReset(t, client)
	requireReset(t, target)
	require.Zero(t, r.Open())
	connect(t, r, l)
}

func TestRefuseSparesOpenFlowsAndHealKeepsThePort(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	r.Refuse()
	_, err := net.Dial("tcp", r.Addr())
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	pass(t, client, target)

	require.NoError(t, r.Heal())
	connect(t, r, l)
	require.Equal(t, 2, r.Accepted())
}

func TestTargetsTakeTurnsAndCanBeChanged(t *testing.T) {
	a, b, c := listen(t), listen(t), listen(t)
	r := New(t, a.Addr().String(), b.Addr().String())
	client, target := connect(t, r, a)
	connect(t, r, b)
	connect(t, r, a)
	r.PointAt(c.Addr().String())
	connect(t, r, c)
	connect(t, r, c)
	pass(t, client, target)
}

func TestTargetsResetReachesTheClient(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	abort(target.(*net.TCPConn))
	requireReset(t, client)
	requireOpen(t, r, 0)
}

func TestRoundTripsCountBurstsNotWrites(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	before := r.RoundTrips()
	for range 3 {
		pass(t, client, target)
		pass(t, client, target)
		pass(t, target, client)
		pass(t, target, client)
	}
	require.Equal(t, 3, r.RoundTrips()-before)
}

func TestDelayedBytesOverlapAndArriveBeforeTheClose(t *testing.T) {
	const delay = 200 * time.Millisecond
	r, l := start(t)
	client, target := connect(t, r, l)
	r.SetDelay(delay)

	// Delayed one read at a time, these would outlast the deadline many times.
	sent := make([]byte, 256*readSize)
	rand.Read(sent)
	began := time.Now()
	go func() {
		_, _ = target.Write(sent) // a short write fails the comparison
		target.Close()
	}()
	require.NoError(t, client.SetReadDeadline(began.Add(patience)))
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	require.GreaterOrEqual(t, time.Since(began), delay)
	require.True(t, bytes.Equal(sent, got))

	client.Close()
	requireOpen(t, r, 0)
}

func TestCloseDoesNotWaitOutTheDelay(t *testing.T) {
	r, l := start(t)
	client, target := connect(t, r, l)
	r.SetDelay(time.Hour)
	send(t, client)
	requireSilence(t, target)
	r.Close()
	requireReset(t, target)
	require.ErrorIs(t, r.Heal(), net.ErrClosed)
}

// One way through the relay should take the delay plus the time shown for 0s.
func BenchmarkOneWay(b *testing.B) {
	for _, delay := range []time.Duration{0, 500 * time.Microsecond, time.Millisecond, 5 * time.Millisecond} {
		b.Run(fmt.Sprint(delay), func(b *testing.B) {
			r, l := start(b)
			client, target := connect(b, r, l)
			r.SetDelay(delay)
			for b.Loop() {
				pass(b, client, target)
			}
		})
	}
}
