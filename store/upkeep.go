package store

import (
	"errors"
	"fmt"
	"time"
)

// compact frees the room of dead records once they are many, or on a full disk
// once they are any to speak of. Badger by itself compacts only when new writes
// push it to.
func (r *records) compact(full bool, stop <-chan struct{}) error {
	r.mu.Lock()
	garbage, at := r.garbage, r.latest
	r.mu.Unlock()
	// Badger's own compactions may have freed them already.
	unneeded := memtable - at.bytes
	for _, level := range r.db.Levels() {
		unneeded += level.Size
	}
	due := min(garbage.deleted, unneeded) > max(at.bytes/2, 2*memtable)
	if full {
		due = min(garbage.dead, unneeded) > max(at.bytes/50, 1<<20)
	}
	if !due || r.horizon() < at.commit || needRoom(r.dir) != nil {
		return nil
	}
	if err := r.flush(at.commit, full, stop); err != nil || closed(stop) {
		return err
	}
	r.idler.resume()
	if err := r.db.Flatten(1); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.garbage.dead -= garbage.dead
	r.garbage.deleted -= garbage.deleted
	return nil
}

// sweepRoom is the free room with which a sweep can vacate a whole file of bundles.
const sweepRoom = 5 * bundleFileSize

// dropHidden takes the records that loose ones hide out of their bundles, once they are
// any to speak of. That takes room until a sweep frees more, which an older view would prevent.
func (r *records) dropHidden(stop <-chan struct{}) error {
	v := r.view(true)
	var hidden int64
	v.at.pages.Scan(func(_ string, p page) bool {
		if p.bundle != nil {
			hidden += int64(p.hidden()) * int64(p.bundle.size) / int64(p.bundle.count)
		}
		return true
	})
	v.Close()
	if hidden <= max(v.at.bundled/50, 1<<20) || r.horizon() < v.at.commit || needRoom(r.dir) != nil {
		return nil
	}
	free, _ := FreeBytes(r.dir) // If that is unknown, nothing is written.
	room := min(int64(free/4), int64(free)-sweepRoom)
	_, err := r.renew(func(p page) bool {
		if p.hidden() > 0 {
			room -= int64(p.bundle.size)
		}
		return p.hidden() > 0 && room >= 0
	}, stop)
	return err
}

// flush gets a commit out of Badger's memtables, since only deletions in tables
// free any room. Badger flushes only a full memtable, and compacts a store that is
// all in level 0 only once that is full, which deep asks for. So it is fed padding.
func (r *records) flush(commit uint64, deep bool, stop <-chan struct{}) error {
	const pad = 256 << 10
	for fed := 0; fed < (levelZeroTables+4)*memtable && !closed(stop); fed += pad {
		flushed, compactable := false, !deep
		for _, t := range r.db.Tables() {
			flushed = flushed || t.MaxVersion > commit
			compactable = compactable || t.Level > 0
		}
		if flushed && compactable {
			break
		}
		if err := r.pad(pad); err != nil {
			return err
		}
	}
	return nil
}

// pad commits deletions of long keys that never existed. They vanish in a compaction.
func (r *records) pad(size int) error {
	const keySize = 1 << 10
	entries := make([]entry, size/keySize)
	for i := range entries {
		// They share a long start, which takes room in a memtable but little in a table.
		entries[i].key = fmt.Appendf(nil, "%s%s%d", paddingKey, zeros[:keySize], i)
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	v := r.view(true)
	next := v.at.next()
	v.Close()
	return r.publish(entries, next)
}

// chore is periodic work that takes a bounded share of the time.
type chore struct {
	least time.Duration
	// rest is the pause after a run, as a multiple of its length.
	rest time.Duration
	next time.Time
}

func (c *chore) run(work func() error) error {
	start := time.Now()
	if start.Before(c.next) {
		return nil
	}
	err := work()
	c.next = time.Now().Add(max(c.least, c.rest*time.Since(start)))
	return err
}

// every calls work at an interval, until the folder closes.
func (f *Folder) every(interval time.Duration, work func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-f.stop:
			return
		case <-tick.C:
			work()
		}
	}
}

// A check of all records waits up to verifyWaits for a second without writes, and with
// fewer than quietGets.
const (
	verifyWaits = 5 * time.Minute
	quietGets   = 1000
)

// upkeep frees what is dead and looks for damage.
func (f *Folder) upkeep() {
	r := f.records
	var sweep sweeper
	// The opening has just read everything.
	verify := chore{least: 10 * time.Second, rest: 2000, next: time.Now().Add(10 * time.Second)}
	compact, unhide := chore{rest: 2}, chore{rest: 10}
	var last, gets uint64
	f.every(time.Second, func() {
		if r.failure() != nil {
			return
		}
		r.idler.tick(r.engine)
		err := sweep.consider(f)
		quiet := r.committed() == last
		if quiet && r.gets.Load()-gets < quietGets || time.Since(verify.next) > verifyWaits {
			err = errors.Join(err, verify.run(func() error { return r.verify(f.stop) }))
		}
		if f.Full() {
			err = errors.Join(err, unhide.run(func() error { return r.dropHidden(f.stop) }))
		}
		// A compaction of ours holds up Badger's own, so it waits for a quiet second.
		if full := f.Full(); full || quiet {
			err = errors.Join(err, compact.run(func() error { return r.compact(full, f.stop) }))
		}
		last, gets = r.committed(), r.gets.Load()
		if err != nil && r.failure() == nil && !closed(f.stop) {
			f.options.Logger.Warn("could not free disk room", "error", err)
		}
	})
}
