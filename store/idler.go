package store

import (
	"context"
	"runtime"
	"sync/atomic"
)

const (
	// flattenBegins is the first message of Badger's Flatten.
	flattenBegins = "\n"
	// wakeBytes of writes start the compactors again. They stop after calmTicks with less.
	wakeBytes = memtable / 4
	calmTicks = 3
)

// idler stops Badger's compactors while they have no work. Each polls 20 times a second,
// which would be most of what an idle peer does.
//
// Only Flatten stops them, and starts them again in a deferred call. So a goroutine calls
// that, waits within its first message to the logger, and exits from there.
type idler struct {
	// written counts the bytes since the last tick that found many.
	written atomic.Int64
	calm    int
	// pause is nil while the compactors run.
	pause atomic.Pointer[pause]
}

type pause struct {
	ctx   context.Context
	end   context.CancelFunc
	ended chan struct{}
}

// note counts work that may call for a compaction.
func (i *idler) note(bytes int) {
	written := i.written.Add(int64(bytes))
	if p := i.pause.Load(); p != nil && written >= wakeBytes {
		p.end()
	}
}

// tick is called once a second, and never while Flatten is called in earnest.
func (i *idler) tick(e *engine) {
	i.calm++
	if i.written.Load() >= wakeBytes || e.guard.compacting() {
		i.note(wakeBytes)
		i.written.Store(0)
		i.calm = 0
	}
	if i.calm < calmTicks || i.pause.Load() != nil {
		return
	}
	p := &pause{ended: make(chan struct{})}
	p.ctx, p.end = context.WithCancel(context.Background())
	i.pause.Store(p)
	go func() {
		defer close(p.ended)
		defer i.pause.Store(nil)
		_ = e.db.Flatten(1) // It never returns.
	}()
}

// hold is called within each Flatten, and returns only in one that is meant.
func (i *idler) hold() {
	if p := i.pause.Load(); p != nil {
		<-p.ctx.Done()
		runtime.Goexit()
	}
}

// resume returns once the compactors run.
func (i *idler) resume() {
	if p := i.pause.Load(); p != nil {
		p.end()
		<-p.ended
	}
}
