package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// busySpare is how much dead room, beyond as much as is live, stays while large
	// values are being written. Most of what a sweep would move then is about to die.
	busySpare = 256 << 20
	// calmAfter is how long after such writes that room is freed.
	calmAfter = 10 * time.Second
)

// sweeper decides when to sweep.
type sweeper struct {
	// seen is what the last sweep saw.
	seen sweepSight
	// The next comes after a rest, or once so many bytes were added.
	restUntil time.Time
	dueAt     int64
	// added is the bytes that were added until the last look, and busyUntil follows the last
	// look that found many more.
	added     int64
	busyUntil time.Time
}

type sweepSight struct {
	horizon, trimmed uint64
	busy             bool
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
	lately := added - s.added
	if lately > batchBytes {
		s.busyUntil = time.Now().Add(calmAfter)
	}
	s.added, now.busy = added, time.Now().Before(s.busyUntil) && f.Room() > 4*busySpare
	if now == s.seen || added < s.dueAt && time.Now().Before(s.restUntil) && !f.Full() {
		return nil
	}
	free, _ := FreeBytes(f.dir) // If that is unknown, nothing moves.
	// Moving a file that is half dead costs a write for each byte that it frees.
	plan := sweepPlan{below: 0.5, room: int64(free / 4), bundles: max(bundleFileSize/2, lately/2), busy: now.busy}
	if f.Full() {
		plan.below, plan.bundles = 0.98, plan.room
	}
	began := time.Now()
	result, err := r.sweep(plan, f.stop)
	s.seen, s.restUntil, s.dueAt = now, time.Now().Add(50*time.Since(began)), added+max(result.needed/4, 64<<20)
	if result.moved {
		s.dueAt = 0
	}
	return err
}

// sweepPlan says which files to vacate: those whose live share is below a limit,
// until room bytes have moved. If busy, only the dead room beyond busySpare counts.
type sweepPlan struct {
	below float64
	room  int64
	// bundles is about how much of those may move. That takes processor time from writers.
	bundles int64
	busy    bool
}

type sweepResult struct {
	// needed is the size of all live records.
	needed int64
	moved  bool
}

// sweep frees the room of large values and bundles that no reader can reach any more. It
// removes the files that hold nothing else, and vacates others for the next sweep.
func (r *records) sweep(plan sweepPlan, stop <-chan struct{}) (result sweepResult, err error) {
	r.sweeping.Lock()
	defer r.sweeping.Unlock()
	sizes, err := r.blobs.list()
	if err != nil {
		return result, err
	}
	v := r.view(false)
	defer v.Close()
	result.needed = v.at.bytes
	live, excess := fileBytes{}, int64(-busySpare)
	for id, size := range sizes {
		used, _ := r.blobs.usedUntil(id)
		bytes, changed := r.blobs.live.of(id)
		result.needed += bytes
		excess += size - 2*bytes
		// Otherwise the count is not that of the oldest view.
		if max(used, changed) <= v.at.commit {
			live[id] = bytes
		}
	}
	share := func(id fileID) float64 { return float64(live[id]) / float64(sizes[id]+1) }
	sparse := map[fileID]bool{}
	for _, id := range slices.SortedFunc(maps.Keys(live), func(a, b fileID) int { return cmp.Compare(share(a), share(b)) }) {
		vacate := share(id) < plan.below && live[id] <= plan.room && (!plan.busy || excess > 0) &&
			(!id.holdsBundles() || plan.bundles > 0)
		switch {
		case live[id] > 0 && !vacate || !r.bundleFiles.seal(id, v.at.commit):
		case live[id] == 0:
			err = errors.Join(err, r.blobs.remove(id))
		default:
			sparse[id], plan.room = true, plan.room-live[id]
			if id.holdsBundles() {
				plan.bundles -= live[id]
			}
		}
		excess -= sizes[id] - live[id]
	}
	if len(sparse) > 0 && err == nil && needRoom(r.dir) == nil {
		result.moved, err = v.vacate(sparse, stop)
	}
	return result, err
}

// pointers visits the pointers of all large values, for which it reads every loose record.
func (v view) pointers(stop <-chan struct{}, visit func(key []byte, p pointer) bool) (err error) {
	c := v.cursor()
	defer c.close()
	v.at.pages.Scan(func(from string, p page) bool {
		var loose []record
		loose, err = c.records(placedPage{from, page{marks: p.marks}})
		return err == nil && !closed(stop) && !slices.ContainsFunc(loose, func(r record) bool {
			p, large := pointerIn(r.stored)
			return large && !visit(r.key, p)
		})
	})
	return err
}

// vacate writes anew what is live in some files.
func (v view) vacate(files map[fileID]bool, stop <-chan struct{}) (bool, error) {
	renewed, err := v.renew(func(p page) bool { return files[p.bundle.file] }, stop)
	maps.DeleteFunc(files, func(id fileID, _ bool) bool { return id.holdsBundles() })
	if err != nil || len(files) == 0 {
		return renewed, err
	}
	moved, err := v.moveValues(files, stop)
	return renewed || moved, err
}

func (v view) moveValues(files map[fileID]bool, stop <-chan struct{}) (moved bool, err error) {
	var moves []move
	cost, bytes := 0, 0
	flush := func() {
		if len(moves) > 0 && err == nil {
			moved, err = true, v.rewrite(moves)
		}
		moves, cost, bytes = nil, 0, 0
	}
	unread := v.pointers(stop, func(key []byte, p pointer) bool {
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
