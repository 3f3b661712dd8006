package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// tuneRuntime fits Go's runtime to a process that is one peer.
func tuneRuntime() {
	// The log's writer and Badger's spend their time in syncs, and Go is slow to
	// take a processor back from a system call. On one core that costs three
	// quarters of all puts.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	// The heap is mostly buffers without pointers, which are cheap to collect.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
	// Near a container's cap, collect more often rather than be killed. The rest of the cap is
	// for sockets and mapped files. Where there is no cap, this fails or does nothing.
	_, _ = memlimit.Set(memlimit.WithRatio(0.85))
}
