package placement_test

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

func drawPeers(t *rapid.T, rooms ...placement.Room) []placement.Peer {
	var peers []placement.Peer
	for _, hi := range rapid.SliceOfNDistinct(rapid.Uint64Min(1), 1, 12, rapid.ID).Draw(t, "peers") {
		peers = append(peers, placement.Peer{ID: guid.ID{Hi: hi}, Room: rapid.SampledFrom(rooms).Draw(t, "room")})
	}
	return peers
}

func drawArc(t *rapid.T) wire.Arc { return wire.ArcOf(rapid.Uint64().Draw(t, "position"), 4) }

var allRooms = []placement.Room{placement.Ample, placement.Ample, placement.Scarce, placement.NoRoom}

func TestChoiceIsTheNearestPeersWithRoomInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		arc, r, peers := drawArc(t), rapid.IntRange(1, 5).Draw(t, "r"), drawPeers(t, allRooms...)
		chosen := placement.Choose(arc, r, peers)
		if again := placement.Choose(arc, r, rapid.Permutation(peers).Draw(t, "order")); !slices.Equal(again, chosen) {
			t.Fatalf("another order gives %v, not %v", again, chosen)
		}
		usable := slices.DeleteFunc(peers, func(p placement.Peer) bool { return p.Room == placement.NoRoom })
		slices.SortFunc(usable, func(a, b placement.Peer) int {
			return cmp.Or(cmp.Compare(a.Room, b.Room), arc.Midpoint().Nearer(a.ID, b.ID))
		})
		var want []guid.ID
		for _, p := range usable[:min(r, len(usable))] {
			want = append(want, p.ID)
		}
		slices.SortFunc(want, arc.Midpoint().Nearer)
		if !slices.Equal(chosen, want) {
			t.Fatalf("chose %v, not %v", chosen, want)
		}
	})
}

func TestAnArcThatLeftAFullDiskDoesNotReturnToTheRoomItFreed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 256 << 20
		size := rapid.Int64Range(1, limit).Draw(t, "size")
		if placement.RoomFor(wire.Vitals{Room: size}, size, limit) == placement.Ample {
			t.Fatal("it returns")
		}
	})
}

// follow takes a step as a leader would, with followers that answer and catch up at once.
func follow(g *placement.Group, step placement.Step, nextID uint64) {
	known := map[uint64]placement.Member{}
	for _, m := range g.Members {
		known[m.ID] = m
	}
	switch step.Action {
	case placement.HandOver:
		g.Leader = step.Heir
	case placement.AddLearner:
		learner := wire.Member{ID: nextID, Peer: step.Peer, Seat: wire.Learner}
		g.Members = append(g.Members, placement.Member{Member: learner, Answering: true, UpToDate: true})
	case placement.Change:
		g.Members = nil
		for _, m := range step.Members {
			member := known[m.ID]
			member.Member = m
			g.Members = append(g.Members, member)
		}
	}
}

func TestStepsLeadToTheChoiceAndNeverRiskTheMajority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &placement.Group{Arc: drawArc(t), Replicas: rapid.IntRange(1, 5).Draw(t, "r"), Leader: 1, Stable: true}
		peers := drawPeers(t, allRooms...)
		voters := rapid.IntRange(1, min(g.Replicas, len(peers))).Draw(t, "voters")
		for i, p := range peers {
			// The last voters may be down for good, as long as they are a minority.
			down := i < voters && i > voters/2 && rapid.Bool().Draw(t, "down")
			if !down {
				g.Others = append(g.Others, p)
			}
			if i < voters {
				g.Members = append(g.Members, placement.Member{
					Member: wire.Member{ID: uint64(i + 1), Peer: p.ID}, Room: p.Room,
					Down: down, Overdue: down, Answering: !down, UpToDate: !down,
				})
			}
		}
		plan := placement.Next(g)
		for steps := uint64(0); plan.Action != placement.Rest && plan.Action != placement.Wait; steps++ {
			if steps > 40 {
				t.Fatalf("there is no end to it: %+v", plan)
			}
			follow(g, plan.Step, 100+steps)
			var list wire.Members
			for _, m := range g.Members {
				list = append(list, m.Member)
			}
			live := func(m wire.Member) bool { return g.Members[slices.Index(list, m)].Live() }
			if !list.Majority(live) || len(list.Peers()) < voters {
				t.Fatalf("%+v has left %+v", plan.Step, g.Members)
			}
			plan = placement.Next(g)
		}
		var held []guid.ID
		for _, m := range g.Members {
			if m.Live() {
				held = append(held, m.Peer)
			}
		}
		slices.SortFunc(held, g.Arc.Midpoint().Nearer)
		if !slices.Equal(held, plan.Wanted) {
			t.Fatalf("it rests on %v, not on %v", held, plan.Wanted)
		}
		whole := len(held) == len(g.Members) && len(held) >= min(g.Replicas, len(g.Others))
		if plan.Settled != whole {
			t.Fatalf("settled is %t with %+v among %+v", plan.Settled, g.Members, g.Others)
		}
	})
}
