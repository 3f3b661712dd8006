// Package budget shares the process's file descriptors among all that holds one
// for long. Clients are refused first, then links, so that the store can always
// create its next table. It also shares the memory for clients' values.
package budget

import "sync"

// Use is what descriptors are held for.
type Use int

// Each use has a few descriptors that no other can take from it.
const (
	// API and Redis are the connections of clients.
	API Use = iota
	Redis
	// Cache is the web cache's open files, and its connections to clients and origins.
	Cache
	// Link is connections between peers.
	Link
	// Store is tables and other files of the state.
	Store
	uses
)

// ledger counts the descriptors of one process, as the system's limit does.
type ledger struct {
	limit func() int
	mu    sync.Mutex
	held  [uses]int
}

var process = ledger{limit: Limit}

// Take counts one more descriptor, or reports that none can be spared. It never
// waits. Each success is undone by one Release.
func (u Use) Take() bool { return process.take(u) }

// Release returns a descriptor.
func (u Use) Release() { process.add(u, -1) }

// Add counts descriptors that are open already, or returns some if n is negative.
func (u Use) Add(n int) { process.add(u, n) }

// ClientLimit is how many descriptors API, Redis and Cache may hold together.
func ClientLimit() int { return clientShare(Limit()) }

// clientShare is larger where what is left is still thousands of tables.
func clientShare(limit int) int {
	if limit >= 1<<14 {
		return limit * 5 / 8
	}
	return limit / 2
}

// Exhausted reports that the store must stop growing. What remains is for
// compactions, and for files that are open only for a moment.
func Exhausted() bool { return process.exhausted() }

func (l *ledger) take(u Use) bool {
	limit := l.limit()
	l.mu.Lock()
	defer l.mu.Unlock()
	var granted bool
	if u >= Link {
		granted = l.held[u] < limit/16 || l.total() < limit*3/4
	} else {
		clients := l.held[API] + l.held[Redis] + l.held[Cache]
		granted = l.held[u] < limit/32 || clients < clientShare(limit) && l.total() < limit*5/8
	}
	if granted {
		l.held[u]++
	}
	return granted
}

func (l *ledger) add(u Use, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[u] += n
}

func (l *ledger) exhausted() bool {
	limit := l.limit()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total() > limit*13/16
}

func (l *ledger) total() (sum int) {
	for _, n := range l.held {
		sum += n
	}
	return sum
}
