package directory

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/wire"
)

func TestReachingFindsWhatAScanOfAllRoutesWould(t *testing.T) {
	position := rapid.Custom(func(t *rapid.T) uint64 {
		return rapid.Uint64Range(0, 255).Draw(t, "high")<<56 - rapid.Uint64Range(0, 1).Draw(t, "less")
	})
	rapid.Check(t, func(t *rapid.T) {
		d := New(nil, nil)
		for _, at := range rapid.SliceOfN(position, 0, 60).Draw(t, "arcs") {
			d.Add(&wire.Descriptor{Arc: wire.ArcOf(at, rapid.Uint8Range(1, 8).Draw(t, "bits"))})
		}
		first, last := position.Draw(t, "first"), position.Draw(t, "last")
		var got, want []wire.Arc
		for a := range d.routes {
			if a.Contains(first) || a.First()-first <= last-first {
				want = append(want, a)
			}
		}
		for r := range d.reaching(first, last) {
			got = append(got, r.Descriptor.Arc)
		}
		slices.SortFunc(got, wire.Arc.Compare)
		slices.SortFunc(want, wire.Arc.Compare)
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
