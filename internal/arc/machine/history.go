package machine

import (
	"slices"
	"sort"
	"strings"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// history is an arc's latest changes, in memory. Every replica keeps it, so a watcher
// goes on with the next leader where it stopped with the last.
type history struct {
	changes []change
	bytes   int
	// floor is the version after which no change is missing.
	floor kv.Version
}

func (c *change) bytes() int { return len(c.key) + len(c.value) + 96 }

func (h *history) add(c *change) {
	if c.table == wire.Chunks || ofTransactions(c.table) {
		return // Nobody watches them, and they would push out what is watched.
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

func watches(op *wire.Op, n name) bool {
	return n.table == op.Table && (n.key == op.Key || op.Prefix && strings.HasPrefix(n.key, op.Key))
}

// poll returns the changes that a watcher has not seen.
func (m *Machine) poll(op *wire.Op, now wire.Time) Reading {
	result := wire.Result{Last: m.arc.Last(), Result: kv.Result{Version: m.header.Version}}
	if !op.Waits() {
		return Reading{Result: result}
	}
	result.Gap = op.Version < m.history.floor
	for _, c := range m.history.after(op.Version) {
		if !watches(op, c.name) {
			continue
		}
		if len(result.Items) == wire.MaxPage {
			result.Version = c.version - 1
			break
		}
		item := c.item(c.key, now)
		item.Change = c.kind
		result.Items = append(result.Items, item)
	}
	if len(result.Items) > 0 || result.Gap {
		return Reading{Result: result}
	}
	// Going on from here keeps other keys' changes from being read twice, and from
	// counting as a gap once they are trimmed.
	next := *op
	next.Version = result.Version
	return Reading{Result: result, Next: &next}
}
