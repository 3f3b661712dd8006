package objects

import (
	"maps"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

const (
	// purgeMemory is how long a purge also refuses older copies that are still
	// on their way. maxPurges and maxSweeps bound how many are remembered.
	purgeMemory = 2 * time.Minute
	maxPurges   = 1 << 16
	maxSweeps   = 64
)

// sweep is a recent purge of all that matches.
type sweep struct {
	matches func(*Head) bool
	at      time.Time
}

// Purge removes all of a key's objects, and returns how many there were.
func (s *Store) Purge(key guid.ID) int {
	s.mu.Lock()
	defer s.unlock()
	if len(s.purged) >= maxPurges {
		s.refuseAll()
	}
	s.purged[key] = time.Now()
	entries := slices.Clone(s.index[key])
	for _, e := range entries {
		s.drop(e)
	}
	return len(entries)
}

// PurgeWhere removes the objects that match, and returns how many there were.
func (s *Store) PurgeWhere(matches func(*Head) bool) (n int) {
	s.mu.Lock()
	if len(s.sweeps) >= maxSweeps {
		s.refuseAll()
	}
	s.sweeps = append(s.sweeps, sweep{matches, time.Now()})
	heads := s.heads()
	s.unlock()
	for e, head := range heads {
		if !matches(head) {
			continue
		}
		s.mu.Lock()
		if e.listed {
			n++
		}
		s.drop(e)
		s.unlock()
	}
	return n
}

// heads lets a caller look at every entry without the lock.
func (s *Store) heads() map[*entry]*Head {
	heads := make(map[*entry]*Head, s.count)
	for _, entries := range s.index {
		for _, e := range entries {
			heads[e] = e.head
		}
	}
	return heads
}

// refuseAll sums up the recent purges by one that refuses more, which is safe.
func (s *Store) refuseAll() {
	clear(s.purged)
	s.sweeps = []sweep{{func(*Head) bool { return true }, time.Now()}}
}

// Purged reports whether a recent purge was meant for this response too.
func (s *Store) Purged(h *Head) bool {
	s.mu.Lock()
	defer s.unlock()
	return s.wasPurged(h)
}

func (s *Store) wasPurged(h *Head) bool {
	hits := func(at time.Time) bool { return h.Checked.Before(at) && time.Since(at) < purgeMemory }
	return hits(s.purged[h.Key]) || slices.ContainsFunc(s.sweeps, func(p sweep) bool { return hits(p.at) && p.matches(h) })
}

func (s *Store) forgetOldPurges() {
	maps.DeleteFunc(s.purged, func(_ guid.ID, at time.Time) bool { return time.Since(at) > purgeMemory })
	s.sweeps = slices.DeleteFunc(s.sweeps, func(p sweep) bool { return time.Since(p.at) > purgeMemory })
}
