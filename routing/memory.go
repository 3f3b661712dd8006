package routing

import (
	"slices"

	"github.com/kringle/kringle/guid"
)

// Memory is a bounded set of peers, in the order of their GUIDs.
type Memory struct {
	limit   int
	entries []Entry
}

// NewMemory returns a memory for up to limit peers.
func NewMemory(limit int) *Memory { return &Memory{limit: limit} }

// Entries lists the peers, valid until the next change.
func (m *Memory) Entries() []Entry { return m.entries }

func (m *Memory) search(id guid.ID) (int, bool) {
	return slices.BinarySearchFunc(m.entries, id, func(e Entry, id guid.ID) int { return e.Peer.Compare(id) })
}

func (m *Memory) nearest(key guid.ID) int {
	n := len(m.entries)
	i, _ := m.search(key)
	before, after := (i+n-1)%n, i%n
	if key.Nearer(m.entries[before].Peer, m.entries[after].Peer) < 0 {
		return before
	}
	return after
}

// Nearest returns the peer that is numerically closest to key.
func (m *Memory) Nearest(key guid.ID) (Entry, bool) {
	if len(m.entries) == 0 {
		return Entry{}, false
	}
	return m.entries[m.nearest(key)], true
}

// Add remembers a peer. A full memory gives up the peer nearest to the new one,
// which keeps its peers fresh and spread around the ring.
func (m *Memory) Add(e Entry) {
	i, found := m.search(e.Peer)
	if m.limit <= 0 || found && e.RTT == Unmeasured {
		return
	}
	if found {
		m.entries[i] = e
		return
	}
	if len(m.entries) == m.limit {
		m.Remove(m.entries[m.nearest(e.Peer)].Peer)
		i, _ = m.search(e.Peer)
	}
	m.entries = slices.Insert(m.entries, i, e)
}

// Remove forgets a peer.
func (m *Memory) Remove(peer guid.ID) {
	if i, found := m.search(peer); found {
		m.entries = slices.Delete(m.entries, i, i+1)
	}
}
