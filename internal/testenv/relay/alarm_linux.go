package relay

import (
	"context"
	"os"
	"syscall"
	"time"
	"unsafe"
)

const clockMonotonic = 1

// An alarm sleeps on a timerfd. On Linux the runtime's own timers are up to a
// millisecond late, which would double a short delay.
type alarm struct {
	fd   uintptr
	file *os.File // nil until the first sleep
}

func (a *alarm) sleep(ctx context.Context, d time.Duration) {
	if a.file == nil {
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			panic("relay: timerfd_create: " + errno.Error())
		}
		a.fd, a.file = fd, os.NewFile(fd, "timerfd")
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(d))}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		panic("relay: timerfd_settime: " + errno.Error())
	}
	defer context.AfterFunc(ctx, func() { _ = a.file.SetReadDeadline(time.Now()) })()
	var expirations [8]byte
	_, _ = a.file.Read(expirations[:]) // fails only when ctx has ended
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
