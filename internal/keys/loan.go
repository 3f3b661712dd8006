package keys

import "sync"

// loan is the chunks that a transfer has in memory beyond its first. All transfers borrow
// from one allowance, so those that stall with a wide window cannot add up.
type loan struct {
	from *allowance

	// mu lets a reader be closed during a read.
	mu     sync.Mutex
	chunks int
	closed bool
}

// window borrows or returns chunks, and tells how many of want the transfer may have.
func (l *loan) window(want int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.chunks < want-1 && !l.closed && l.from.try(1) {
		l.chunks++
	}
	if spare := l.chunks - max(want-1, 0); spare > 0 {
		l.from.give(int64(spare))
		l.chunks -= spare
	}
	return 1 + l.chunks
}

func (l *loan) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.from.give(int64(l.chunks))
	l.chunks, l.closed = 0, true
}
