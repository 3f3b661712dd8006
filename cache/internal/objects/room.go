package objects

import (
	"container/list"
)

const (
	// block is the room that a file takes at least.
	block = 4 << 10
	// maxObjects bounds the index, which holds every head in memory.
	maxObjects = 200_000
	// maxSmall is the largest body that is always read whole, into memory.
	maxSmall = 1 << 20
	// popular is after how many reads of its file a larger body goes to memory
	// too, if it takes at most a quarter.
	popular = 8
	// ownWeight is how many times longer than a copy a home's object may lie
	// unused. With no limit, a full peer could keep no copy of a popular
	// object, and its home would become a hot spot.
	ownWeight = 32
)

// footprint is the room that an object takes: its body and its head file.
func footprint(length int64) int64 { return wholeBlocks(length) + block }

func wholeBlocks(size int64) int64 { return (size + block - 1) / block * block }

func (s *Store) queue(e *entry) *list.List {
	if e.own {
		return &s.own
	}
	return &s.lent
}

// touch notes a use.
func (s *Store) touch(e *entry) {
	s.clock++
	e.lastUsed = s.clock
	if e.place != nil {
		s.queue(e).MoveToFront(e.place)
	} else if e.whole && e.listed && !e.pinned {
		e.place = s.queue(e).PushFront(e)
	}
	if e.seat != nil {
		s.resident.MoveToFront(e.seat)
	}
}

func (s *Store) unplace(e *entry) {
	if e.place != nil {
		s.queue(e).Remove(e.place)
		e.place = nil
	}
}

// Repin asks again which objects are pinned.
func (s *Store) Repin() {
	s.mu.Lock()
	heads := s.heads()
	s.unlock()
	for e := range heads {
		s.mu.Lock()
		s.repin(e)
		s.unlock()
	}
}

// repin keeps a pinned entry out of the queues for eviction, and others in them.
func (s *Store) repin(e *entry) {
	s.setPinned(e, e.whole && e.listed && s.Pinned != nil && s.Pinned(e.head))
	if e.pinned {
		s.unplace(e)
	} else if e.place == nil {
		s.touch(e)
	}
}

func (s *Store) setPinned(e *entry, pinned bool) {
	if e.pinned {
		s.pinned -= e.charge
	}
	e.pinned = pinned
	if e.pinned {
		s.pinned += e.charge
	}
}

// victim picks the entry to evict. Copies whose home is elsewhere go first,
// because they add nothing to what the ring holds.
func (s *Store) victim() *entry {
	oldest := func(l *list.List) *entry {
		if l.Len() == 0 {
			return nil
		}
		return l.Back().Value.(*entry)
	}
	own, lent := oldest(&s.own), oldest(&s.lent)
	if lent == nil || own != nil && s.clock-own.lastUsed > ownWeight*(s.clock-lent.lastUsed+1) {
		return own
	}
	return lent
}

// makeRoom evicts until n more bytes fit. If they cannot, it evicts only what
// the store is over its limit already. spare is Spare's answer.
func (s *Store) makeRoom(n, spare int64) bool {
	limit := min(s.Size, s.used-s.promised+spare)
	fits := n <= limit-s.arriving-s.pinned
	if !fits {
		n = 0
	}
	for s.used+n > limit || s.count > maxObjects {
		e := s.victim()
		if e == nil {
			break
		}
		s.drop(e)
	}
	return fits
}

// reserve charges n bytes to an unfinished entry.
func (s *Store) reserve(e *entry, n, spare int64) bool {
	if !s.makeRoom(n, spare) {
		return false
	}
	e.charge += n
	s.used += n
	s.arriving += n
	s.promised += n
	return true
}

// Tidy gives room back if the disk has filled up, and forgets old purges.
func (s *Store) Tidy() {
	spare := s.Spare()
	s.mu.Lock()
	defer s.unlock()
	s.makeRoom(0, spare)
	s.forgetOldPurges()
}

// seat keeps an entry's body in memory.
func (s *Store) seat(e *entry, data []byte) {
	s.mu.Lock()
	defer s.unlock()
	if !e.listed || e.seat != nil {
		return
	}
	e.data, e.seat = data, s.resident.PushFront(e)
	for s.inMemory += int64(len(data)); s.inMemory > s.Memory; {
		s.unseat(s.resident.Back().Value.(*entry))
	}
}

func (s *Store) unseat(e *entry) {
	if e.seat != nil {
		s.resident.Remove(e.seat)
		s.inMemory -= int64(len(e.data))
		e.data, e.seat = nil, nil
		e.opened.Store(0)
	}
}
