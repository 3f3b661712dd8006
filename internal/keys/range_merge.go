package keys

import (
	"container/heap"
	"math"
	"math/bits"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// mergeBytes is what the pages of all arcs share in one listing. Each has at least
	// leastPageBytes.
	mergeBytes     = 4 << 20
	leastPageBytes = 2 << 10
	// firstPageKeys bounds a first page. Each later one may have twice the keys of the last.
	firstPageKeys = 128
	lastPageKeys  = 2048
)

// merge makes one sorted stream of the arcs' sorted pages.
type merge struct {
	Task
	values bool
	// wanted is how many more keys the caller may take.
	wanted  int
	sources sources
}

// source is the keys at some positions, all of which are thought to lie in one arc.
type source struct {
	positions wire.Span
	items     []wire.Item
	// rest is the names that no page has covered yet, if more is set.
	rest wire.Names
	more bool
	// asked is the next page, if it is on its way, and keys is the size of the last asked for.
	asked *call
	keys  int
}

// least returns a name that none of the source's further keys is below.
func (s *source) least() string {
	if len(s.items) > 0 {
		return s.items[0].Key
	}
	return s.rest.From
}

// begin asks all arcs at once, and waits for their first pages.
func (m *merge) begin(names wire.Names) error {
	waiting := m.divide(wire.Span{Last: math.MaxUint64}, names)
	for len(waiting) > 0 {
		s := waiting[0]
		others, err := m.receive(s)
		if err != nil {
			return err
		}
		waiting = append(waiting[1:], others...)
		m.add(s)
	}
	return nil
}

// divide makes a source of each arc at some positions, and asks for its first page.
func (m *merge) divide(positions wire.Span, names wire.Names) (parts []*source) {
	for first, more := positions.First, true; more; {
		arc := m.txns.widestArcFrom(first)
		s := &source{positions: wire.Span{First: first, Last: min(arc.Last(), positions.Last)}, rest: names, more: true}
		// Names fall on arcs by chance. Few arcs hold more than this of the keys that are wanted.
		expected := float64(m.wanted) * s.share()
		m.ask(s, int(min(expected+3*math.Sqrt(expected)+2, firstPageKeys)))
		parts = append(parts, s)
		first, more = s.positions.Last+1, s.positions.Last < positions.Last
	}
	return parts
}

// widestArcFrom returns the arc that is known to hold a position, or else the widest that
// can start there. Too wide a guess costs one more round, but too narrow a one could cost
// any number of requests.
func (x *transactions) widestArcFrom(first uint64) wire.Arc {
	x.mu.Lock()
	defer x.mu.Unlock()
	for length := x.bits; length >= placement.FoundingBits; length-- {
		if _, known := x.versions[wire.ArcOf(first, length)]; known {
			return wire.ArcOf(first, length)
		}
	}
	return wire.ArcOf(first, uint8(max(64-bits.TrailingZeros64(first), placement.FoundingBits)))
}

// share is the source's part of the ring.
func (s *source) share() float64 {
	return (float64(s.positions.Last-s.positions.First) + 1) / (1 << 64)
}

func (m *merge) ask(s *source, keys int) {
	names := s.rest
	names.Last, names.Bytes = s.positions.Last, uint32(max(mergeBytes*s.share(), leastPageBytes))
	s.keys = min(keys, m.wanted, lastPageKeys)
	s.asked = m.start(wire.Op{Op: kv.Op{Kind: wire.Scan}, Names: &names, From: s.positions.First, Limit: uint32(s.keys), Values: m.values})
}

// receive waits for a source's next page. If its arc proves narrower than the source, it
// returns new sources for the other positions.
func (m *merge) receive(s *source) (others []*source, err error) {
	r, err := m.insist(s.asked)
	s.asked = nil
	if err != nil {
		return nil, err
	}
	if r.Last < s.positions.First || r.Next != "" && r.Next <= s.rest.From {
		return nil, errBackwards
	}
	m.txns.note(r.Arc, 0)
	if r.Last < s.positions.Last {
		others = m.divide(wire.Span{First: r.Last + 1, Last: s.positions.Last}, s.rest)
		s.positions.Last = r.Last
	}
	s.items, s.rest.From, s.more = r.Items, r.Next, r.Next != ""
	return others, nil
}

func (m *merge) add(s *source) {
	if len(s.items) > 0 || s.more {
		heap.Push(&m.sources, s)
	}
}

// next returns the next key, or nil at the end.
func (m *merge) next() (*wire.Item, error) {
	for len(m.sources) > 0 {
		s := heap.Pop(&m.sources).(*source)
		// The next page comes while the last half of this one is used, if that will not do.
		if s.more && s.asked == nil && len(s.items) <= s.keys/2 && len(s.items) < m.wanted {
			m.ask(s, 2*s.keys)
		}
		if len(s.items) > 0 {
			item := &s.items[0]
			s.items = s.items[1:]
			m.add(s)
			return item, nil
		}
		others, err := m.receive(s)
		if err != nil {
			return nil, err
		}
		for _, s := range append(others, s) {
			m.add(s)
		}
	}
	return nil, nil
}

// sources is a heap, with the least name first.
type sources []*source

func (h sources) Len() int           { return len(h) }
func (h sources) Less(i, j int) bool { return h[i].least() < h[j].least() }
func (h sources) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *sources) Push(s any)        { *h = append(*h, s.(*source)) }

func (h *sources) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
