package main

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// profile calls f and writes the profiles that o asks for.
func profile(o *options, f func() error) error {
	var cpu, allocations bytes.Buffer
	if o.cpuProfile != "" {
		if err := pprof.StartCPUProfile(&cpu); err != nil {
			return err
		}
	}
	err := f()
	if o.cpuProfile != "" {
		pprof.StopCPUProfile()
		err = errors.Join(err, os.WriteFile(o.cpuProfile, cpu.Bytes(), 0o644))
	}
	if o.memProfile != "" {
		runtime.GC() // the profile is as of the last collection
		err = errors.Join(err, pprof.Lookup("allocs").WriteTo(&allocations, 0))
		err = errors.Join(err, os.WriteFile(o.memProfile, allocations.Bytes(), 0o644))
	}
	return err
}
