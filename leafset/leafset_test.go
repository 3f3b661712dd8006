package leafset

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kringle/kringle/guid"
)

func TestHoldsTheNearestOnEachSide(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		size, ring := 2+2*r.IntN(8), make([]guid.ID, 1+r.IntN(40))
		for i := range ring {
			ring[i] = guid.Random(r)
		}
		self := ring[0]
		s := New(self, size)
		for _, peer := range slices.Concat(ring, ring) {
			before, wanted := s.Members(), s.Wants(peer)
			displaced, added := s.Add(peer)
			if added != wanted || !displaced.IsZero() && (s.Has(displaced) || !slices.Contains(before, displaced)) {
				t.Fatalf("seed %d: wanted %v, added %v, displaced %v", seed, wanted, added, displaced)
			}
		}

		slices.SortFunc(ring, guid.ID.Compare)
		var want []guid.ID
		for n, at, i := len(ring), slices.Index(ring, self), 1; i < n; i++ {
			if peer := ring[(at+i)%n]; i <= size/2 || n-i <= size/2 {
				want = append(want, peer)
				if between := min(i, n-i) - 1; s.Between(peer) != between {
					t.Fatalf("seed %d: %d between, want %d", seed, s.Between(peer), between)
				}
			}
		}
		if !slices.Equal(s.Members(), want) || !slices.Equal(New(self, size, ring...).Members(), want) {
			t.Fatalf("seed %d: got %v, want %v", seed, s.Members(), want)
		}
	}
}

func TestRingInOneHalfOfTheCircleCoversNoStranger(t *testing.T) {
	at := func(n uint64) guid.ID { return guid.ID{Hi: n << 58} }
	s := New(at(7), 4, at(1), at(2), at(3), at(4), at(5), at(6))
	if s.Has(at(3)) || s.Covers(at(3)) || !s.Covers(at(6)) {
		t.Fatalf("the members are %v, and a peer that is not among them is covered", s.Members())
	}
}

func TestSpanStaysTrueWhileOneSideIsShort(t *testing.T) {
	at := func(n int64) guid.ID { return guid.ID{Hi: uint64(n << 50)} }
	s := New(at(1), 4, at(-2), at(-1), at(2), at(3))
	for _, step := range []struct{ remove, add, first, last int64 }{
		{remove: 3, add: 2, first: -2, last: 2},
		{remove: 9, add: -3, first: -3, last: 2}, // fills the vacant place from the wrong side
		{remove: 9, add: 4, first: -2, last: 4},
	} {
		s.Remove(at(step.remove))
		s.Add(at(step.add))
		first, last := s.Span()
		if first != at(step.first) || last != at(step.last) || !s.Covers(guid.ID{}) || s.Covers(at(step.last+1)) {
			t.Fatalf("%+v: the span is %v to %v", step, first, last)
		}
	}
}
