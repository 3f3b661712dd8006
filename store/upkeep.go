package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// sweep removes the files of large values that no reader can reach any more.
func (r *records) sweep(horizon uint64, stop <-chan struct{}) error {
	files, err := os.ReadDir(string(r.blobs))
	if err != nil {
		return err
	}
	txn := r.db.NewTransactionAt(horizon, false)
	defer txn.Discard()
	for _, f := range files {
		select {
		case <-stop:
			return nil
		default:
		}
		var commit, count uint64
		if _, err := fmt.Sscanf(f.Name(), blobName, &commit, &count); err != nil || commit > horizon {
			continue
		}
		key, err := r.blobs.owner(f.Name())
		if err != nil {
			return err
		}
		if !pointsTo(txn, key, f.Name()) {
			if err := os.Remove(filepath.Join(string(r.blobs), f.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// pointsTo reports whether key may still name the file. In doubt it does.
func pointsTo(txn *badger.Txn, key, name string) bool {
	item, err := txn.Get([]byte(key))
	if err != nil {
		return !errors.Is(err, badger.ErrKeyNotFound) && !errors.Is(err, badger.ErrEmptyKey)
	}
	place, data, err := stored(item)
	return err != nil || place == inFile && pointer(data).name() == name
}

// compact frees the room of deleted keys once they are many. Badger by itself
// compacts only when new writes push it to.
func (r *records) compact() error {
	keys := 0
	for _, t := range r.db.Tables() {
		keys += int(t.KeyCount)
	}
	r.mu.Lock()
	due := keys > 0 && r.deleted > keys/3
	if due {
		r.deleted = 0
	}
	r.mu.Unlock()
	if !due {
		return nil
	}
	return r.db.Flatten(1)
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

// upkeep watches the free room, frees what is dead and looks for damage.
func (f *Folder) upkeep() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	sweep := chore{rest: 20}
	verify := chore{least: 10 * time.Second, rest: 500}
	var swept, compacted, last uint64
	for {
		select {
		case <-f.stop:
			return
		case <-tick.C:
		}
		horizon := f.records.horizon()
		err := verify.run(f.records.verify)
		if horizon != swept {
			err = errors.Join(err, sweep.run(func() error {
				swept = horizon
				return f.records.sweep(horizon, f.stop)
			}))
		}
		// A compaction of ours holds up Badger's own, so it waits for a quiet second.
		if horizon == last && horizon != compacted {
			compacted = horizon
			err = errors.Join(err, f.records.compact())
		}
		last = horizon
		if errors.Is(err, ErrDamaged) {
			f.options.Fail(fmt.Errorf("%w; start the peer again, and it will copy its arcs from the other replicas", err))
			return
		}
		if err != nil {
			f.options.Logger.Warn("could not free disk room", "error", err)
		}
	}
}

// watchRoom has a goroutine of its own, because a disk can fill during a chore.
func (f *Folder) watchRoom() {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-f.stop:
			return
		case <-tick.C:
			f.checkRoom()
		}
	}
}

func (f *Folder) checkRoom() {
	free, err := FreeBytes(f.dir)
	full := err == nil && free < f.options.Reserve
	if f.full.Swap(full) != full && full {
		f.options.Logger.Warn("the disk is nearly full: puts are refused until there is room", "free_bytes", free)
	}
}
