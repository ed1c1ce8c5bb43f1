package process

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const parentRole = "PROCESS_TEST_PARENT"

func TestMain(m *testing.M) {
	if os.Getenv(parentRole) != "" {
		actAsParent()
	}
	m.Run()
}

// actAsParent starts a child that shares its output, says so, and sleeps.
func actAsParent() {
	child := exec.Command("sleep", "60")
	child.Stdout = os.Stdout
	if _, err := Start(child, syscall.SIGKILL); err != nil {
		panic(err)
	}
	fmt.Println("started")
	time.Sleep(time.Minute)
	os.Exit(1)
}

// startFamily returns once cmd has printed a line. The check that it returns
// passes when no process holds cmd's output any longer.
func startFamily(t *testing.T, cmd *exec.Cmd) (p *Process, requireAllEnded func()) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { r.Close() })
	cmd.Stdout = w
	p, err = Start(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	w.Close()

	require.NoError(t, r.SetReadDeadline(time.Now().Add(20*time.Second)))
	_, err = bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	return p, func() {
		_, err := io.ReadAll(r)
		require.NoError(t, err, "a child lives on")
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), parentRole+"=1")
	parent, requireAllEnded := startFamily(t, cmd)
	require.NoError(t, parent.Stop(syscall.SIGKILL))
	requireAllEnded()
}

func TestKillReachesChildrenInOtherSessions(t *testing.T) {
	p, requireAllEnded := startFamily(t, exec.Command("sh", "-c", "setsid sh -c 'echo started; exec sleep 60' & wait"))
	p.Kill()
	requireAllEnded()
}

func TestChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	// Several, since the runtime never ends the main thread.
	for range 3 {
		var p *Process
		started := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
			var err error
			p, err = Start(exec.Command("sleep", "60"), syscall.SIGKILL)
			started <- err
		}()
		require.NoError(t, <-started)
		t.Cleanup(p.Kill)
		select {
		case <-p.Exited():
			t.Fatal("the child died with the thread")
		case <-time.After(50 * time.Millisecond):
		}
	}
}
