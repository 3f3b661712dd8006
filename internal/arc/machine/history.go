package machine

import (
	"slices"
	"sort"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// history is an arc's latest changes, in memory, whether or not they are watched. It
// serves the watchers that keep up. For the others, see archive.go.
type history struct {
	changes []change
	bytes   int
	// floor is the version after which no change is missing.
	floor kv.Version
	// recalled, if set, holds older changes to watched keys.
	recalled *recalled
}

func (c *change) bytes() int { return len(c.key) + len(c.value) + 96 }

func (h *history) add(c *change) {
	if c.table == wire.Chunks || c.table > wire.System {
		return // Nobody asks for them, and they would push out what is watched.
	}
	h.changes = append(h.changes, *c)
	h.bytes += c.bytes()
}

// TrimHistory forgets the oldest changes beyond limit bytes. It lets them grow to twice
// that first, so that it seldom has work. The newest change always stays.
func (m *Machine) TrimHistory(limit int) {
	h := &m.history
	if h.bytes <= 2*limit {
		return
	}
	drop := 0
	for ; h.bytes > limit && drop < len(h.changes)-1; drop++ {
		h.bytes -= h.changes[drop].bytes()
		h.floor = h.changes[drop].version
	}
	h.changes = slices.Delete(h.changes, 0, drop)
}

// within returns the history of a part of the arc.
func (h *history) within(a wire.Arc) history {
	part := history{floor: h.floor}
	for i := range h.changes {
		if a.Contains(h.changes[i].position) {
			part.add(&h.changes[i])
		}
	}
	return part
}

func (h *history) after(version kv.Version) []change {
	first := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].version > version })
	return h.changes[first:]
}

func (h *history) mayHaveChanged(n name, since kv.Version) bool {
	return since < h.floor || slices.ContainsFunc(h.after(since), func(c change) bool { return c.name == n })
}
