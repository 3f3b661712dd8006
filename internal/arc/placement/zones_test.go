package placement_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/internal/arc/placement"
)

func TestChoiceSpreadsOverZonesAsEvenlyAsTheyAllow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		arc, r, peers := drawArc(t), rapid.IntRange(1, 5).Draw(t, "r"), drawPeers(t, placement.Ample)
		for i := range peers {
			peers[i].Zone = rapid.SampledFrom([]string{"a", "a", "b", "c", ""}).Draw(t, "zone")
		}
		chosen := placement.Choose(arc, r, peers)
		if len(chosen) != min(r, len(peers)) {
			t.Fatalf("%d of %d peers were chosen for r=%d", len(chosen), len(peers), r)
		}
		copiesIn := func(zone placement.Peer) (n int) {
			for _, p := range peers {
				if slices.Contains(chosen, p.ID) && (p == zone || p.Zone != "" && p.Zone == zone.Zone) {
					n++
				}
			}
			return n
		}
		for _, in := range peers {
			for _, out := range peers {
				if !slices.Contains(chosen, in.ID) || slices.Contains(chosen, out.ID) {
					continue
				}
				if copiesIn(in) > copiesIn(out)+1 {
					t.Fatalf("zone %q has %d copies, and %q with a spare peer %d", in.Zone, copiesIn(in), out.Zone, copiesIn(out))
				}
				if in.Zone == out.Zone && arc.Midpoint().Nearer(out.ID, in.ID) < 0 {
					t.Fatalf("a nearer peer of zone %q was passed over", in.Zone)
				}
			}
		}
	})
}
