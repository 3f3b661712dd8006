package store

import (
	"hash/maphash"
	"sync"
)

// former is what a commit must know of a record that it replaces.
type former struct {
	mark mark
	// size is the length of its value in Badger, and 0 if there is no such record.
	size uint16
}

func formerOf(key, stored []byte) former {
	if stored == nil {
		return former{}
	}
	return former{markOf(key, stored), uint16(len(stored))}
}

// hints remembers what recent reads found, which spares the commit that follows
// a second read. A hint may be stale: it holds only if the index has its mark.
type hints struct {
	mu    sync.Mutex
	slots [1 << 14]hint
}

type hint struct {
	hash uint64
	former
}

var hintSeed = maphash.MakeSeed()

func (h *hints) slot(key string) (*hint, uint64) {
	hash := maphash.String(hintSeed, key)
	return &h.slots[hash%uint64(len(h.slots))], hash
}

func (h *hints) note(key string, f former) {
	slot, hash := h.slot(key)
	h.mu.Lock()
	defer h.mu.Unlock()
	*slot = hint{hash, f}
}

// swap returns a key's hint, if it has one, and puts its successor in its place.
func (h *hints) swap(key string, next former) (old former) {
	slot, hash := h.slot(key)
	h.mu.Lock()
	defer h.mu.Unlock()
	if slot.hash == hash {
		old, slot.former = slot.former, next
	}
	return old
}
