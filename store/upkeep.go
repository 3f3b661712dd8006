package store

import (
	"errors"
	"fmt"
	"time"
)

// compact frees the room of deleted keys once they are many. Badger by itself
// compacts only when new writes push it to.
func (r *records) compact() error {
	keys := 0
	for _, t := range r.db.Tables() {
		keys += int(t.KeyCount)
	}
	r.mu.Lock()
	due := keys > 0 && r.deleted > keys/3 && needRoom(r.dir) == nil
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

// upkeep frees what is dead and looks for damage.
func (f *Folder) upkeep() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var sweep sweeper
	verify := chore{least: 10 * time.Second, rest: 500}
	var compacted, last uint64
	for {
		select {
		case <-f.stop:
			return
		case <-tick.C:
		}
		f.checkRoom()
		horizon := f.records.horizon()
		err := errors.Join(verify.run(f.records.verify), sweep.consider(f))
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
