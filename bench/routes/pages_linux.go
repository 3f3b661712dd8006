package routes

import (
	"runtime"
	"syscall"
)

// preferHugePages asks for huge pages under the heap that a ring will fill. A
// large simulation touches memory at random, and with small pages it spends much
// of its time translating addresses. The advice outlives the slice, which is
// never written and so takes no memory.
func preferHugePages(bytes int) {
	_ = syscall.Madvise(make([]byte, bytes), syscall.MADV_HUGEPAGE) // Without it the run is only slower.
	runtime.GC()
}
