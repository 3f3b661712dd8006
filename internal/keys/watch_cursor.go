package keys

import (
	"slices"
	"sort"
	"sync"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// arcMark says that the changes in an arc have been seen up to a version. The halves of an arc
// go on from its version, so a mark holds for them too.
type arcMark struct {
	arc     wire.Arc
	version kv.Version
}

// cursor is a watch's place in the history of the ring: marks in ring order, with no
// position twice and none left out.
type cursor []arcMark

func (c cursor) at(position uint64) arcMark {
	return c[sort.Search(len(c), func(i int) bool { return c[i].arc.Last() >= position })]
}

// along returns a copy of c in which no mark is wider than those of other.
func (c cursor) along(other cursor) (fine cursor) {
	for _, m := range c {
		for next, more := m.arc.First(), true; more; {
			part := wire.ArcOf(next, max(m.arc.Bits, other.at(next).arc.Bits))
			fine = append(fine, arcMark{part, m.version})
			next, more = part.Last()+1, part.Last() != m.arc.Last()
		}
	}
	return fine
}

// cutArc returns the fewest arcs that make up whole, if the first has a prefix of that length.
func cutArc(whole wire.Arc, bits uint8) []wire.Arc {
	parts := []wire.Arc{wire.ArcOf(whole.First(), bits)}
	for ; bits > whole.Bits; bits-- {
		parts = append(parts, wire.ArcOf(parts[len(parts)-1].Last()+1, bits))
	}
	return parts
}

// place is a cursor that is cheap to make for each of many changes, and is encoded once
// for all who report the change.
type place struct {
	// base is shared. In the place's own cursor, the mark at index has version.
	base    cursor
	index   int
	version kv.Version

	once    sync.Once
	encoded encoded
}

func placeAt(c cursor) *place { return &place{base: c, version: c[0].version} }

func (p *place) cursor() cursor {
	c := slices.Clone(p.base)
	c[p.index].version = p.version
	return c
}

func (p *place) encode() encoded {
	p.once.Do(func() { p.encoded = p.cursor().encode() })
	return p.encoded
}
