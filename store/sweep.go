package store

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// sweep frees the room of large values that no reader can reach any more. It
// removes the files that hold nothing else, and moves up to room bytes of values
// out of those that are mostly dead, for the next sweep to remove.
//
// It returns how many bytes the store still needs, and whether it moved any.
func (r *records) sweep(room int64, stop <-chan struct{}) (needed int64, moved bool, err error) {
	defer damageOnPanic(&err)
	r.sweeping.Lock()
	defer r.sweeping.Unlock()
	sizes, err := r.blobs.list()
	if err != nil {
		return 0, false, err
	}
	v := r.view(false)
	defer v.Close()
	maps.DeleteFunc(sizes, func(id fileID, _ int64) bool {
		commit, _ := r.blobs.usedUntil(id)
		return commit > v.at
	})
	if len(sizes) == 0 {
		return 0, false, nil
	}
	live := map[fileID]int64{}
	needed, whole := v.pointers(stop, func(_ []byte, p pointer) bool {
		live[p.file] += int64(p.size)
		return true
	})
	if !whole {
		return needed, false, nil
	}
	sparse := map[fileID]bool{}
	for _, id := range slices.SortedFunc(maps.Keys(sizes), func(a, b fileID) int { return cmp.Compare(live[a], live[b]) }) {
		switch {
		case live[id] == 0:
			err = errors.Join(err, r.blobs.remove(id))
		case live[id] < sizes[id]/2 && live[id] <= room:
			sparse[id], room = true, room-live[id]
		}
	}
	if len(sparse) == 0 || err != nil || needRoom(r.dir) != nil {
		return needed, false, err
	}
	moved, err = v.vacate(sparse, stop)
	return needed, moved, err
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
