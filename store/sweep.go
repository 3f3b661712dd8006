package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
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
	now.horizon = r.oldest().commit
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
	r.sweeping.Lock()
	defer r.sweeping.Unlock()
	began := time.Now()
	sizes, err := r.blobs.list()
	v := r.view(false)
	defer v.Close()
	maps.DeleteFunc(sizes, func(id fileID, _ int64) bool {
		commit, _ := r.blobs.usedUntil(id)
		return commit > v.at.commit
	})
	if len(sizes) == 0 || err != nil {
		return result, err
	}
	live := map[fileID]int64{}
	result.needed, err = v.pointers(stop, func(_ []byte, p pointer) bool {
		live[p.file] += int64(p.size)
		return true
	})
	result.reading = time.Since(began)
	if err != nil || closed(stop) {
		return result, err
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

// pointers visits the pointers of all large values, and returns the size of the records.
func (v view) pointers(stop <-chan struct{}, visit func(key []byte, p pointer) bool) (size int64, err error) {
	err = v.walk("", afterAll, func(key, stored []byte) bool {
		p, large := pointerIn(stored)
		size += int64(len(key)+len(stored)) + int64(p.size)
		return !closed(stop) && (!large || visit(key, p))
	})
	return size, err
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
	_, unread := v.pointers(stop, func(key []byte, p pointer) bool {
		if !files[p.file] {
			return true
		}
		// A damaged value stays where it is, for a read or a scrub to find.
		if value, damage := v.blobs.read(p, Whole); damage == nil {
			moves = append(moves, move{string(key), value.Data, p.address})
			cost, bytes = cost+keyCost+len(key)+pointerSize, bytes+value.Size
		}
		if cost >= batchCost || bytes >= batchBytes {
			flush()
		}
		return err == nil
	})
	flush()
	return moved, errors.Join(err, unread)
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
	v := r.view(true)
	defer v.Close()
	var b Batch
	for _, m := range moves {
		stored, err := v.lookup([]byte(m.key))
		if err != nil {
			return err
		}
		if p, ok := pointerIn(stored); ok && p.address == m.from {
			b.Set(m.key, m.value)
		}
	}
	return r.writeAlone(&b)
}
