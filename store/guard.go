package store

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// guard keeps compactions from losing records. One that fails to create a table
// reports success, and deletes its inputs all the same. Badger has no hook for
// that but its logger, which it calls on the compacting goroutines.
//
// So the guard lets one compaction run at a time, and lets it create a table only
// when there is room. An open iterator pins its inputs meanwhile. If the new tables
// lack a record that was meant for them, the inputs stay on the disk, and the next
// opening rebuilds the state from them.
type guard struct {
	e     *engine
	ready chan struct{}

	mu   sync.Mutex
	idle sync.Cond
	// running is nil between compactions.
	running *compaction
	pins    []func()
	// ending says that Badger is being closed, and makes no more iterators.
	ending bool
	// suspect says that a compaction lost records, or may have read damaged ones.
	suspect bool
}

type compaction struct {
	compactor int
	// before is the tables at its start, and newest their latest version.
	before map[uint64]bool
	newest uint64
	// expected is how many records it has set out to write.
	expected uint64
}

// These are the formats of Badger's messages, whose first argument is the compactor.
const (
	tableBuilt       = "[%d] LOG Compact. Added %d keys. Skipped %d keys. Iteration took: %v"
	compactionDone   = "[Compactor: %d] Compaction for level: %d DONE"
	compactionFailed = "[Compactor: %d] LOG Compact FAILED with error: %+v: %+v"
)

func newGuard(e *engine) *guard {
	g := &guard{e: e, ready: make(chan struct{})}
	g.idle.L = &g.mu
	return g
}

func (g *guard) Infof(format string, _ ...any) {
	if format == flattenBegins {
		g.e.idler.hold()
	}
}

func (g *guard) Errorf(format string, args ...any) {
	g.e.logger.Error("Badger failed", "error", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (g *guard) Warningf(format string, args ...any) {
	if format == compactionFailed {
		compactor, _ := args[0].(int)
		g.finish(compactor, fmt.Errorf("a compaction failed: %v", args[1]))
	}
}

func (g *guard) Debugf(format string, args ...any) {
	switch format {
	case tableBuilt:
		compactor, _ := args[0].(int)
		records, _ := args[1].(uint64)
		g.admit(compactor, records)
	case compactionDone:
		compactor, _ := args[0].(int)
		g.finish(compactor, nil)
	}
}

// admit returns when a compactor may create a table with so many records.
func (g *guard) admit(compactor int, records uint64) {
	select {
	case <-g.ready:
	case <-time.After(time.Minute):
		return // The opening has failed, and waits for this compactor.
	}
	g.mu.Lock()
	for g.running != nil && g.running.compactor != compactor {
		g.idle.Wait()
	}
	if g.running == nil {
		g.begin(compactor)
	}
	g.running.expected += records
	g.mu.Unlock()
	for needRoom(g.e.dir) != nil && !g.isEnding() {
		time.Sleep(100 * time.Millisecond)
	}
}

func (g *guard) begin(compactor int) {
	g.running = &compaction{compactor: compactor, before: map[uint64]bool{}}
	for _, t := range g.e.db.Tables() {
		g.running.before[t.ID] = true
		g.running.newest = max(g.running.newest, t.MaxVersion)
	}
	g.pin()
	g.syncCopies()
}

func (g *guard) finish(compactor int, failure error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.running
	if c == nil || c.compactor != compactor {
		return // It wrote nothing.
	}
	g.running = nil
	g.e.idler.note(memtable)
	g.idle.Broadcast()
	var written uint64
	for _, t := range g.e.db.Tables() {
		// A table with a later version is a memtable that was flushed meanwhile.
		if !c.before[t.ID] && t.MaxVersion <= c.newest {
			written += uint64(t.KeyCount)
		}
	}
	if failure == nil && written < c.expected {
		failure = fmt.Errorf("a compaction wrote only %d of %d records", written, c.expected)
	}
	if failure != nil {
		_ = g.e.condemn(fmt.Errorf("%w: %w", ErrDamagedTable, failure))
	}
	g.syncCopies()
	g.suspect = g.e.failure() != nil
	if !g.ending {
		g.unpin()
	}
}

func (g *guard) syncCopies() {
	if err := g.e.copies.syncOpen(g.e.db); err != nil {
		_ = g.e.condemn(fmt.Errorf("%w: sync Badger's files: %w", ErrDamagedTable, err))
	}
}

// pin keeps all of the present tables and memtables on the disk.
func (g *guard) pin() {
	if g.ending {
		return
	}
	// This fails if Badger has no memtable, after which it flushes none either.
	defer func() {
		if p := recover(); p != nil {
			_ = g.e.condemn(fmt.Errorf("%w: %.200v", ErrDamagedTable, p))
		}
	}()
	it := g.e.db.NewTransactionAt(0, false).NewIterator(badger.IteratorOptions{})
	g.pins = append(g.pins, it.Close)
}

// unpin lets Badger delete what it has replaced, unless that may yet be needed.
func (g *guard) unpin() {
	if g.suspect {
		return
	}
	for _, release := range g.pins {
		release()
	}
	g.pins = nil
}

func (g *guard) opened() { close(g.ready) }

// closing takes one pin for all the compactions that may still run.
func (g *guard) closing() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pin()
	g.ending = true
}

func (g *guard) compacting() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running != nil
}

func (g *guard) isEnding() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ending
}

func (g *guard) closed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unpin()
}
