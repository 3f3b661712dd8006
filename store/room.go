package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kringle/kringle/internal/budget"
)

const (
	// DefaultReserve is the room that a peer leaves free, for removes and upkeep.
	DefaultReserve = 256 << 20
	reserveInodes  = 256

	// Badger is not written to without this much. It maps its files, so a write to
	// a full disk would end the process, and it cannot bear a file that it fails to
	// create. A compaction creates up to 14 at once.
	leastRoom        = 32 << 20
	leastInodes      = 32
	leastDescriptors = 16

	// maxTables keeps Badger within Linux's usual limit of 65,530 mappings, which is
	// about 90 GB of keys and small values. A 32-bit process can map about 1 GB.
	maxTables = min(50_000, math.MaxInt/memtable)
	// otherFiles is about how many files a store keeps open beside its tables and large values.
	otherFiles = 16
)

// space is what a disk has free.
type space struct{ bytes, inodes uint64 }

// FreeBytes returns the room that is left on the disk that holds dir.
func FreeBytes(dir string) (uint64, error) {
	free, err := freeSpace(dir)
	return free.bytes, err
}

// IsShortage reports an error that comes of a full disk or quota, or of too many open files.
func IsShortage(err error) bool {
	return slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) })
}

// needRoom fails with a shortage if Badger may not be written to.
func needRoom(dir string) error {
	free, err := freeSpace(dir)
	switch {
	case err != nil:
	case free.bytes < leastRoom:
		return fmt.Errorf("%w: under %d MiB are free", syscall.ENOSPC, leastRoom>>20)
	case free.inodes < leastInodes:
		return fmt.Errorf("%w: under %d inodes are free", syscall.ENOSPC, leastInodes)
	}
	// The budget knows nothing of a program that embeds us, so only a trial tells.
	for range leastDescriptors {
		f, err := os.Open(os.DevNull)
		if IsShortage(err) {
			return fmt.Errorf("%w: under %d more can be opened", syscall.EMFILE, leastDescriptors)
		}
		if err == nil {
			defer f.Close()
		}
	}
	return nil
}

var errStopped = errors.New("the store is closing")

// waiter waits out shortages.
type waiter struct {
	stop <-chan struct{}
	// shortage is what somebody is waiting on, if anything.
	shortage atomic.Pointer[error]
}

// retry calls try until it meets no shortage, or the store closes.
func (w *waiter) retry(try func() error) error {
	err := try()
	if !IsShortage(err) {
		return err
	}
	first := new(err)
	defer w.shortage.CompareAndSwap(first, nil)
	for IsShortage(err) {
		w.shortage.Store(first)
		select {
		case <-w.stop:
			return errors.Join(errStopped, err)
		case <-time.After(250 * time.Millisecond):
		}
		err = try()
	}
	return err
}

// gauge is a folder's latest reckoning of its room.
type gauge struct {
	room atomic.Int64
	mu   sync.Mutex
	// files is how many descriptors the budget has been told of.
	files int
	// warned is when a lack of room was last logged.
	warned time.Time
}

func (g *gauge) count(files int) {
	budget.Store.Add(files - g.files)
	g.files = files
}

func (f *Folder) checkRoom() {
	g := &f.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	tables := 0
	for _, level := range f.records.db.Levels() {
		tables += level.NumTables
	}
	g.count(tables + f.records.blobs.open.Len() + otherFiles)
	room, lack := f.measureRoom(tables)
	g.room.Store(room)
	f.records.scarce.Store(room == 0)
	if room == 0 && time.Since(g.warned) > time.Minute {
		g.warned = time.Now()
		f.options.Logger.Warn("puts are refused until there is room", "cause", lack)
	}
}

// measureRoom returns how many more bytes may be stored, or why none may.
func (f *Folder) measureRoom(tables int) (room int64, lack string) {
	free, err := freeSpace(f.dir)
	shortage := f.waiter.shortage.Load()
	switch {
	case shortage != nil:
		return 0, (*shortage).Error()
	case tables >= maxTables:
		return 0, fmt.Sprintf("the store has %d tables, which is its limit: add peers", tables)
	case budget.Exhausted():
		return 0, fmt.Sprintf("the limit of %d open files is near: raise it with ulimit -n", budget.Limit())
	case err != nil:
		return 1 << 62, ""
	case free.inodes < reserveInodes:
		return 0, fmt.Sprintf("the disk has only %d inodes free", free.inodes)
	case free.bytes <= f.options.Reserve:
		return 0, fmt.Sprintf("the disk has only %d MiB free", free.bytes>>20)
	}
	return int64(min(free.bytes-f.options.Reserve, 1<<62)), ""
}
