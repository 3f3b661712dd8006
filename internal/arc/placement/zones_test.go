package placement_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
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

func TestLoweringRTakesTheLaggingVoterFirst(t *testing.T) {
	g := &placement.Group{Arc: wire.Arc{Bits: 4}, Replicas: 1, Leader: 1, Stable: true}
	for id := range uint64(3) {
		peer := g.Arc.Midpoint().Add(guid.ID{Hi: id})
		g.Members = append(g.Members, placement.Member{
			Member: wire.Member{ID: id + 1, Peer: peer}, Answering: true, Agrees: true, UpToDate: id != 1,
		})
	}
	if step := placement.Next(g).Step; step.Action != placement.Change || step.Members[1].Seat != wire.Outgoing {
		t.Fatalf("the step is %+v", step)
	}
}
