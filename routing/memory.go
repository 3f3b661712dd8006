package routing

import (
	"iter"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

// Stretch is a part of the ring, clockwise between two points. Being a hint, it
// has only the first 64 bits of each.
type Stretch struct{ First, Last uint64 }

// Has reports whether key lies in the stretch.
func (s Stretch) Has(key guid.ID) bool { return key.Hi-s.First <= s.Last-s.First }

// Acquaintance is a remembered peer, with what it said of itself.
type Acquaintance struct {
	Entry
	// Own has the keys whose root it is, and Span those that its leaf set covers.
	Own, Span Stretch
}

// Memory is a bounded set of peers, in the order of their GUIDs.
type Memory struct {
	limit  int
	peers  []Acquaintance
	cursor int
}

// NewMemory returns a memory for up to limit peers.
func NewMemory(limit int) *Memory { return &Memory{limit: limit} }

// Len counts the peers.
func (m *Memory) Len() int { return len(m.peers) }

func (m *Memory) search(id guid.ID) (int, bool) {
	return slices.BinarySearchFunc(m.peers, id, func(a Acquaintance, id guid.ID) int { return a.Peer.Compare(id) })
}

func (m *Memory) wrap(i int) int { return (i%len(m.peers) + len(m.peers)) % len(m.peers) }

// Find returns a peer's record, valid until the next Add or Remove, or nil.
func (m *Memory) Find(peer guid.ID) *Acquaintance {
	if i, found := m.search(peer); found {
		return &m.peers[i]
	}
	return nil
}

// Around yields up to n peers on each side of key.
func (m *Memory) Around(key guid.ID, n int) iter.Seq[*Acquaintance] {
	return func(yield func(*Acquaintance) bool) {
		at, _ := m.search(key)
		for i := range min(2*n, len(m.peers)) {
			if !yield(&m.peers[m.wrap(at-n+i)]) {
				return
			}
		}
	}
}

// Add remembers a peer. A full memory then gives up the least useful of a few:
// the newcomer, the two beside it, and the next ones in turn.
func (m *Memory) Add(a Acquaintance) {
	const inTurn = 8
	if m.limit <= 0 {
		return
	}
	at, found := m.search(a.Peer)
	if found {
		m.peers[at] = a
		return
	}
	if m.peers = slices.Insert(m.peers, at, a); len(m.peers) <= m.limit {
		return
	}
	least := at
	rivals := []int{m.wrap(at - 1), m.wrap(at + 1)}
	for range inTurn {
		m.cursor = m.wrap(m.cursor + 1)
		rivals = append(rivals, m.cursor)
	}
	for _, i := range rivals {
		if m.worth(i) < m.worth(least) {
			least = i
		}
	}
	m.peers = slices.Delete(m.peers, least, least+1)
}

// worth is high for a quick peer, and for one whose leaf set covers keys that
// those of the two beside it do not.
func (m *Memory) worth(i int) float64 {
	before, a, after := &m.peers[m.wrap(i-1)], &m.peers[i], &m.peers[m.wrap(i+1)]
	var shared float64
	if before.Span.Has(guid.ID{Hi: a.Span.First}) {
		shared += float64(before.Span.Last - a.Span.First)
	}
	if after.Span.Has(guid.ID{Hi: a.Span.Last}) {
		shared += float64(a.Span.Last - after.Span.First)
	}
	alone := max(1-shared/(float64(a.Span.Last-a.Span.First)+1), 0)
	return (alone + 0.1) / float64(a.RTT+time.Millisecond)
}

// Remove forgets a peer.
func (m *Memory) Remove(peer guid.ID) {
	if i, found := m.search(peer); found {
		m.peers = slices.Delete(m.peers, i, i+1)
	}
}
