package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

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
	if os.Getenv("GOGC") == "" {
		paceCollector(0)
	}
	// Near a container's cap, collect more often rather than be killed. The rest of the cap is
	// for sockets and mapped files. Where there is no cap, this fails or does nothing.
	_, _ = memlimit.Set(memlimit.WithRatio(0.85))
}

// paceCollector lets a large heap grow by 60% between collections, and a small one by more.
// Otherwise large values would cause one after every few hundred calls.
func paceCollector(int) {
	const room, least, most = 48 << 20, 60, 200
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*room/(live[0].Value.Uint64()+1), least), most)))
	runtime.AddCleanup(new(*byte), paceCollector, 0) // So it runs after each collection.
}
