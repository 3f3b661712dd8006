package store

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// sweeper decides when to sweep, which reads every key.
type sweeper struct {
	// seen is what the last sweep saw.
	seen struct{ horizon, trimmed uint64 }
	// The next comes after a rest, or once so many bytes were added.
	restUntil time.Time
	dueAt     int64
}

func (s *sweeper) consider(f *Folder) error {
	r, now := f.records, s.seen
	r.mu.Lock()
	added := r.added
	now.horizon = r.oldest()
	r.mu.Unlock()
	r.blobs.mu.RLock()
	now.trimmed = r.blobs.trimmed
	r.blobs.mu.RUnlock()
	if now == s.seen || added < s.dueAt && time.Now().Before(s.restUntil) && !f.Full() {
		return nil
	}
	free, _ := FreeBytes(f.dir) // If that is unknown, nothing moves.
	// Moving a file that is half dead costs a write for each byte that it frees.
	plan := sweepPlan{below: 0.5, room: int64(free / 4)}
	if f.Full() {
		plan.below = 0.98
	}
	result, err := r.sweep(plan, f.stop)
	s.seen, s.restUntil, s.dueAt = now, time.Now().Add(50*result.reading), added+max(result.needed/4, 64<<20)
	if result.moved {
		s.dueAt = 0
	}
	return err
}

// sweepPlan says which files to vacate: those whose live share is below a limit,
// until room bytes have moved.
type sweepPlan struct {
	below float64
	room  int64
}

type sweepResult struct {
	// needed is the size of all live records, and reading how long it took to see them.
	needed  int64
	reading time.Duration
	moved   bool
}

// sweep frees the room of large values that no reader can reach any more. It
// removes the files that hold nothing else, and vacates others for the next sweep.
func (r *records) sweep(plan sweepPlan, stop <-chan struct{}) (result sweepResult, err error) {
	defer damageOnPanic(&err)
	r.sweeping.Lock()
	defer r.sweeping.Unlock()
	began := time.Now()
	sizes, err := r.blobs.list()
	v := r.view(false)
	defer v.Close()
	maps.DeleteFunc(sizes, func(id fileID, _ int64) bool {
		commit, _ := r.blobs.usedUntil(id)
		return commit > v.at
	})
	if len(sizes) == 0 || err != nil {
		return result, err
	}
	live := map[fileID]int64{}
	needed, whole := v.pointers(stop, func(_ []byte, p pointer) bool {
		live[p.file] += int64(p.size)
		return true
	})
	if result.needed, result.reading = needed, time.Since(began); !whole {
		return result, nil
	}
	share := func(id fileID) float64 { return float64(live[id]) / float64(sizes[id]+1) }
	sparse := map[fileID]bool{}
	for _, id := range slices.SortedFunc(maps.Keys(sizes), func(a, b fileID) int { return cmp.Compare(share(a), share(b)) }) {
		switch {
		case live[id] == 0:
			err = errors.Join(err, r.blobs.remove(id))
		case share(id) < plan.below && live[id] <= plan.room:
			sparse[id], plan.room = true, plan.room-live[id]
		}
	}
	if len(sparse) > 0 && err == nil && needRoom(r.dir) == nil {
		result.moved, err = v.vacate(sparse, stop)
	}
	return result, err
}

// pointers visits the pointers of all large values. It returns the size of the
// records, and whether it saw them all.
func (v view) pointers(stop <-chan struct{}, visit func(key []byte, p pointer) bool) (size int64, whole bool) {
	txn := v.db.NewTransactionAt(v.at, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		select {
		case <-stop:
			return size, false
		default:
		}
		item, more := it.Item(), true
		size += item.EstimatedSize()
		// A pointer that fails its checksum leads nowhere, so it keeps nothing alive.
		_ = item.Value(func(data []byte) error {
			if len(data) > 4 && data[4] == inFile && sound(item.Key(), data) {
				p := parsePointer(data[5:])
				size, more = size+int64(p.size), visit(item.Key(), p)
			}
			return nil
		})
		if !more {
			return size, false
		}
	}
	return size, true
}

// vacate writes the live values of some files anew.
func (v view) vacate(files map[fileID]bool, stop <-chan struct{}) (moved bool, err error) {
	var moves []move
	cost, bytes := 0, 0
	flush := func() {
		if len(moves) > 0 && err == nil {
			moved, err = true, v.rewrite(moves)
		}
		moves, cost, bytes = nil, 0, 0
	}
	v.pointers(stop, func(key []byte, p pointer) bool {
		if !files[p.file] {
			return true
		}
		// A damaged value stays where it is, for a read or a scrub to find.
		v.blobs.mu.RLock()
		value, unread := v.blobs.read(p, Whole)
		if v.blobs.mu.RUnlock(); unread == nil {
			moves = append(moves, move{string(key), value.Data, p.address})
			cost, bytes = cost+keyCost+len(key)+pointerSize, bytes+value.Size
		}
		if cost >= batchCost || bytes >= batchBytes {
			flush()
		}
		return err == nil
	})
	flush()
	return moved, err
}

type move struct {
	key   string
	value []byte
	from  address
}

// rewrite commits again those of the values that nothing has replaced meanwhile.
func (r *records) rewrite(moves []move) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	txn := r.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	var b Batch
	for _, m := range moves {
		item, err := txn.Get([]byte(m.key))
		if err != nil {
			continue
		}
		if place, data, err := stored(item); err == nil && place == inFile && parsePointer(data).address == m.from {
			b.Set(m.key, m.value)
		}
	}
	return r.writeAlone(&b)
}
