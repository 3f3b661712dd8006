package store

import (
	"hash/maphash"
	"sync/atomic"
)

// crowdedAfter is how many reads of one page must miss the cache in a row.
const crowdedAfter = 3

// misses notices pages whose keys are read one after the other, as an import or the
// removal of a replica does. A whole page costs as much as about ten single reads.
type misses struct {
	// A slot is a page's hash, with the count of its misses in the low byte.
	// They are few, so that reads by chance seldom meet their page again.
	slots [4]atomic.Uint64
}

// crowd notes a miss, and reports whether to read the whole page into the cache.
func (m *misses) crowd(page string) bool {
	hash := maphash.String(cacheSeed, page)
	slot := &m.slots[hash%uint64(len(m.slots))]
	last, next := slot.Load(), hash&^0xff+1
	if last&^0xff == hash&^0xff {
		next = last + 1
	}
	crowded := next&0xff == crowdedAfter
	if crowded {
		next = 0
	}
	slot.Store(next)
	return crowded
}
