// Package leafset is Pastry's leaf set: the peers nearest to one peer on either
// side of the ring. It is a data structure only, and sends nothing.
package leafset

import (
	"slices"

	"github.com/kringle/kringle/guid"
)

// Set holds up to half its size of peers on each side of its owner.
type Set struct {
	self    guid.ID
	size    int
	members []guid.ID // clockwise from self; replaced, never changed in place
	cut     int       // members[:cut] follow self, and the others precede it
	// The ways from self to the farthest member on each side of a full set. Most
	// peers lie between the two, and are turned away without a search.
	ahead, behind guid.ID
}

// New returns the set of self that holds the nearest of peers. size is even.
func New(self guid.ID, size int, peers ...guid.ID) *Set {
	all := slices.DeleteFunc(slices.Clone(peers), func(p guid.ID) bool { return p == self })
	slices.SortFunc(all, func(a, b guid.ID) int { return a.Sub(self).Compare(b.Sub(self)) })
	s := &Set{self: self, size: size}
	s.replace(slices.Compact(all))
	return s
}

// Members lists the peers clockwise from the owner, so its two ring neighbours
// come first and last. The caller may keep the list but not change it.
func (s *Set) Members() []guid.ID { return s.members }

// Len counts the members.
func (s *Set) Len() int { return len(s.members) }

// Full reports whether a new member would displace another.
func (s *Set) Full() bool { return len(s.members) == s.size }

// Index is where peer stands, or would stand, among the members.
func (s *Set) Index(peer guid.ID) (i int, found bool) {
	way := peer.Sub(s.self)
	if s.beyond(way) {
		return s.size / 2, false
	}
	low, high := 0, len(s.members)
	for low < high {
		if mid := (low + high) / 2; s.members[mid].Sub(s.self).Less(way) {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low, low < len(s.members) && s.members[low] == peer
}

// Has reports whether peer is a member.
func (s *Set) Has(peer guid.ID) bool {
	_, found := s.Index(peer)
	return found
}

// Wants reports whether Add would make peer a new member.
func (s *Set) Wants(peer guid.ID) bool {
	i, found := s.Index(peer)
	return !found && peer != s.self && (!s.Full() || i != s.size/2)
}

// Between counts the members between the owner and peer, the shorter way.
func (s *Set) Between(peer guid.ID) int {
	i, found := s.Index(peer)
	if found {
		return min(i, len(s.members)-1-i)
	}
	return min(i, len(s.members)-i)
}

// Add makes peer a member if the set wants it. It returns the member that had
// to make room, or zero.
func (s *Set) Add(peer guid.ID) (displaced guid.ID, added bool) {
	if !s.Wants(peer) {
		return guid.ID{}, false
	}
	i, _ := s.Index(peer)
	all := slices.Concat(s.members[:i], []guid.ID{peer}, s.members[i:])
	if len(all) > s.size {
		displaced = all[s.size/2]
	}
	s.replace(all)
	return displaced, true
}

// Remove reports whether peer was a member.
func (s *Set) Remove(peer guid.ID) bool {
	i, found := s.Index(peer)
	if found {
		s.replace(slices.Concat(s.members[:i], s.members[i+1:]))
	}
	return found
}

func (s *Set) replace(all []guid.ID) {
	if len(all) > s.size {
		all = slices.Delete(all, s.size/2, len(all)-s.size/2)
	}
	s.members = slices.Clip(all)
	if s.Full() {
		s.ahead, s.behind = all[s.size/2-1].Sub(s.self), all[s.size/2].Sub(s.self)
	}

	// While one side is short, the count does not tell where the sides end.
	// The unknown rest of the ring is then taken to be the widest gap.
	var widest guid.ID
	previous := s.self
	for i := range len(all) + 1 {
		next := s.self
		if i < len(all) {
			next = all[i]
		}
		if gap := next.Sub(previous); !gap.Less(widest) {
			widest, s.cut = gap, i
		}
		previous = next
	}
	if s.Full() && widest.Fraction() < 0.5 {
		s.cut = s.size / 2
	}
}

// Span returns the ends of the stretch of ring, clockwise through the owner,
// in which the set holds every peer.
func (s *Set) Span() (first, last guid.ID) {
	first, last = s.self, s.self
	if s.cut > 0 {
		last = s.members[s.cut-1]
	}
	if s.cut < len(s.members) {
		first = s.members[s.cut]
	}
	return first, last
}

// Covers reports whether key lies in the span. A ring that is all in one half of
// the circle looks like a short side, so the middle of a full set never counts.
func (s *Set) Covers(key guid.ID) bool {
	first, last := s.Span()
	return !s.beyond(key.Sub(s.self)) && !last.Sub(first).Less(key.Sub(first))
}

// beyond reports whether a way from the owner ends between a full set's two edges.
func (s *Set) beyond(way guid.ID) bool { return s.Full() && s.ahead.Less(way) && way.Less(s.behind) }

// Spacing is the mean gap between peers in the span, as a share of the ring.
func (s *Set) Spacing() float64 {
	if len(s.members) == 0 {
		return 1
	}
	first, last := s.Span()
	return last.Sub(first).Fraction() / float64(len(s.members))
}
