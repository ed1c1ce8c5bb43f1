// Package process runs the servers and proxies that tests need, on Unix. On
// Linux they die with the program that started them, however it ends.
package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const stopTimeout = 30 * time.Second

// Process is a running program.
type Process struct {
	os     *os.Process
	exited chan struct{}
}

// Start starts cmd. The program is sent onOrphan if this one dies first.
func Start(cmd *exec.Cmd, onOrphan syscall.Signal) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	tieToParent(cmd.SysProcAttr, onOrphan)

	exited := make(chan struct{})
	started := make(chan error)
	go func() {
		// The kernel signals the child when the thread that forked it ends, so
		// keep that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ending by a signal is the usual case
			close(exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &Process{os: cmd.Process, exited: exited}, nil
}

// Exited is closed once the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends sig and waits for the program to end. One that does not end in
// time is killed, and that is an error.
func (p *Process) Stop(sig syscall.Signal) error {
	if err := p.os.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("process %d still ran %v after signal %q", p.os.Pid, stopTimeout, sig)
	}
}

// Kill sends SIGKILL to the program and its children, and waits for them to end.
func (p *Process) Kill() {
	// Frozen, it can neither fork nor reap, so its children's ids stay theirs.
	if p.os.Signal(syscall.SIGSTOP) == nil {
		killChildren(p.os.Pid)
		_ = p.os.Kill() // fails only if it has already ended
	}
	<-p.exited
}

// FreePort returns a loopback port that nothing listened on a moment ago.
func FreePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}
