package overlay_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
)

func TestEveryKeyReachesItsRoot(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		r.checkRouting()
		if n := r.count(overlay.Suspected); n > 0 {
			r.t.Errorf("%d suspicions in a ring without faults", n)
		}
	})
}

func TestTwentyJoinAtOnce(t *testing.T) {
	for _, leafSet := range []int{2, 8, 32} {
		seeds(t, 6, overlay.Config{LeafSet: leafSet}, func(r *ring) {
			r.grow(1)
			founder := r.peers[0]
			for range 20 {
				r.add().Join([]guid.ID{founder.id})
			}
			// No two ready peers may claim a key at any moment on the way.
			var keys []guid.ID
			for range 200 {
				keys = append(keys, r.send(r.pick(r.peers)))
				r.Run(2 * time.Millisecond)
			}
			r.converge(3 * time.Second)
			r.awaitAll(5*time.Second, keys)
		})
	}
}

func TestJoinerWaitsForItsContact(t *testing.T) {
	seeds(t, 2, overlay.Config{}, func(r *ring) {
		founder := guid.Random(r.Rand())
		first, second := r.add(), r.add()
		first.Join([]guid.ID{founder})
		second.Join([]guid.ID{first.id})
		r.Run(time.Minute)
		if first.Ready() || second.Ready() {
			r.t.Fatal("a joiner became ready without a ring")
		}
		r.start(founder, false).Found()
		r.converge(2 * time.Second)
	})
}

func TestJoinerThatCrashesBlocksNobody(t *testing.T) {
	seeds(t, 6, overlay.Config{}, func(r *ring) {
		r.grow(3)
		doomed := r.add()
		doomed.Join([]guid.ID{r.peers[0].id})
		r.Run(time.Duration(r.Rand().IntN(30)) * time.Millisecond)
		doomed.node.Crash()
		r.start(doomed.id.Add(guid.ID{Lo: 1}), false).Join([]guid.ID{r.peers[0].id})
		r.converge(6 * time.Second)
	})
}

func TestRingResumesAfterAllRestart(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		old := r.members()
		for _, p := range old {
			p.node.Kill()
		}
		for _, i := range r.Rand().Perm(len(old)) {
			p := r.start(old[i].id, false)
			p.Resume(old[i].Known())
			r.Run(time.Duration(r.Rand().IntN(200)) * time.Millisecond)
		}
		r.converge(10 * time.Second)
		r.checkRouting()
	})
}

func TestQuickRestartByEitherWay(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		old := r.members()
		for _, p := range old[:3] {
			p.node.Crash()
		}
		r.start(old[0].id, false).Resume(old[0].Known())
		r.start(old[1].id, false).Join([]guid.ID{old[4].id})
		r.start(old[2].id, false).Join([]guid.ID{old[4].id})
		r.converge(4 * time.Second)
		r.checkRouting()
	})
}

// The widest run of six gaps decides the load of the fullest peer.
func TestJoinersUnderWaySpreadOut(t *testing.T) {
	for _, before := range []int{1, 50} {
		seeds(t, 1, overlay.Config{}, func(r *ring) {
			r.grow(before)
			for range 100 {
				offer := make([]guid.ID, wire.MaxOffer)
				for i := range offer {
					offer[i] = guid.Random(r.Rand())
				}
				r.peers[0].Choose(offer, func(id guid.ID) { r.start(id, false) })
				r.Run(10 * time.Millisecond)
			}
			r.Run(time.Second)
			members := r.members()
			n := len(members)
			for i, p := range members {
				if load := members[(i+6)%n].id.Sub(p.id).Fraction() * float64(n) / 6; load > 1.5 || n != before+100 {
					r.t.Fatalf("one of %d peers has %.2f times the mean load", n, load)
				}
			}
		})
	}
}

func TestSizeAndRoot(t *testing.T) {
	for _, n := range []int{1, 2, 9, 32, 33} {
		seeds(t, 1, overlay.Config{}, func(r *ring) {
			r.grow(n)
			for _, p := range r.peers {
				key := guid.Random(r.Rand())
				if root, sure := p.Root(key); p.Size() != float64(n) || !sure || root != r.root(key) {
					r.t.Fatalf("of %d peers: size %v, root %v (sure: %v), want %v", n, p.Size(), root, sure, r.root(key))
				}
			}
		})
	}
}
