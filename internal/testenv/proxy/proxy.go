// Package proxy starts throwaway PgBouncer and HAProxy processes on loopback, in front of test servers.
//
//	db = db.Via(proxy.PgBouncer(t, db.Server, nil))
package proxy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sqlpool/sqlpool/internal/testenv/process"
	"github.com/sqlpool/sqlpool/internal/testenv/server"
)

const (
	host         = "127.0.0.1"
	startTimeout = time.Minute
	nobody       = 65534
)

// start runs a program on a free port until the test ends, and returns its address. files gives the contents of its
// working directory.
func start(t testing.TB, files func(port int) map[string]string, program string, args ...string) string {
	t.Helper()
	server.Require(t)
	binary, err := exec.LookPath(program)
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/" + program); err != nil {
			server.Missing(t, fmt.Errorf("%s is %w", program, server.ErrNotInstalled))
		}
	}
	// Not t.TempDir, whose parent only its owner may enter.
	dir, err := os.MkdirTemp("", "sqlpool-proxy-*")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	port, err := process.FreePort()
	check(t, err)
	for name, text := range files(port) {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer func() { _ = log.Close() }() // only the proxy writes to it

	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"LC_ALL=C"}, log, log
	if os.Geteuid() == 0 { // PgBouncer refuses root
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	proc, err := process.Start(cmd, syscall.SIGKILL)
	check(t, err)
	t.Cleanup(func() {
		proc.Kill()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of %s's log:\n%s", program, text[max(len(text)-2000, 0):])
		}
	})
	addr := fmt.Sprintf("%s:%d", host, port)
	check(t, awaitListener(proc, addr))
	return addr
}

func awaitListener(proc *process.Process, addr string) error {
	timeout := time.After(startTimeout)
	for {
		select {
		case <-proc.Exited():
			return fmt.Errorf("the proxy exited before it listened on %s", addr)
		case <-timeout:
			return fmt.Errorf("the proxy did not listen on %s within %v", addr, startTimeout)
		case <-time.After(5 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			return conn.Close()
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
