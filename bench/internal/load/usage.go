package load

import (
	"runtime"
	"syscall"
	"time"
)

// Usage is what this process has spent. The servers' share is not in it.
type Usage struct {
	CPU         time.Duration
	Allocations float64
	Bytes       float64
}

// Used returns the usage since the process began.
func Used() Usage {
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	var ru syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &ru) // fails only on bad arguments
	return Usage{time.Duration(ru.Utime.Nano() + ru.Stime.Nano()), float64(mem.Mallocs), float64(mem.TotalAlloc)}
}

// Since returns what was spent between before and u.
func (u Usage) Since(before Usage) Usage {
	return Usage{u.CPU - before.CPU, u.Allocations - before.Allocations, u.Bytes - before.Bytes}
}

// LiveHeap returns the bytes that are reachable now.
func LiveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its contents for one collection
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	return float64(mem.HeapAlloc)
}
