package overlay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func (r *ring) kill(victim *peer) {
	var linked []*sim.Node
	for _, id := range victim.LeafSet() {
		linked = append(linked, r.Node(id))
	}
	victim.node.Kill(linked...)
}

// allSaw reports whether the given peers have all had an event about p.
func (r *ring) allSaw(ids []guid.ID, kind overlay.Kind, p *peer) func() bool {
	return func() bool {
		return !slices.ContainsFunc(r.peers, func(q *peer) bool { return slices.Contains(ids, q.id) && !q.saw(kind, p) })
	}
}

func TestKilledPeerIsDeadAfterOneDial(t *testing.T) {
	sizes(t, 1, func(r *ring) {
		victim := r.pick(r.peers)
		r.kill(victim)
		r.within(35*time.Millisecond, "the news", r.allSaw(victim.LeafSet(), overlay.Dead, victim))
		r.checkRouting()
		r.converge(3 * time.Second)
	})
}

func TestClosedLinkIsNoProofOfDeath(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.grow(3)
		a, b := r.peers[0], r.peers[1]
		a.LinkClosed(b.id)
		r.Run(time.Minute)
		if !a.saw(overlay.Suspected, b) || !a.saw(overlay.Alive, b) || r.count(overlay.Dead) > 0 {
			r.t.Fatalf("events: %v", a.events)
		}
	})
}

func TestFrozenPeerIsBuriedAndComesBack(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		victim := r.pick(r.peers)
		victim.node.Freeze()
		r.Run(time.Second)
		if r.count(overlay.Dead) > 0 {
			r.t.Fatal("a pause of one second counted as death")
		}
		r.within(1300*time.Millisecond, "the verdict", func() bool { return r.count(overlay.Dead) > 0 })
		r.converge(3 * time.Second)
		r.Run(time.Duration(r.Rand().IntN(40)) * time.Second)
		deaths := r.count(overlay.Dead)
		victim.node.Thaw()
		r.converge(time.Second)
		r.checkRouting()
		if r.count(overlay.Dead) > deaths {
			r.t.Error("the thawed peer took its own pause for the death of others")
		}
	})
}

func TestNoDeathsFromPausesOrDistance(t *testing.T) {
	seeds(t, 2, overlay.Config{}, func(r *ring) {
		r.Latency = func(a, b *sim.Node) time.Duration { return time.Duration((50 + 100*(a.X+b.X)) * 1e6) }
		r.fate = func(_, _ guid.ID, _ proc.Message) sim.Fate {
			return sim.Fate{Lost: r.Rand().IntN(100) == 0, Late: time.Duration(r.Rand().IntN(100)) * time.Millisecond}
		}
		r.grow(8)
		for range 100 {
			// One busy peer, or a whole machine that is suspended.
			paused, pause := []*peer{r.pick(r.peers)}, 700*time.Millisecond
			if r.Rand().IntN(5) == 0 {
				paused, pause = r.peers, 10*time.Second
			}
			for _, p := range paused {
				p.node.Freeze()
			}
			r.Run(pause)
			for _, p := range paused {
				p.node.Thaw()
			}
			r.Run(time.Second)
		}
		if n := r.count(overlay.Dead); n > 0 {
			r.t.Fatalf("%d false deaths", n)
		}
	})
}

func TestTrafficOneWayKeepsBothAlive(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.grow(2)
		for range 600 {
			r.peers[0].Heard(r.peers[1].id)
			r.Run(100 * time.Millisecond)
		}
		if n := r.count(overlay.Suspected); n > 0 {
			r.t.Fatalf("%d suspicions", n)
		}
	})
}

func TestLeaveAndForget(t *testing.T) {
	sizes(t, 1, func(r *ring) {
		leaver := r.pick(r.peers)
		leaver.Leave()
		r.within(15*time.Millisecond, "the goodbye", r.allSaw(leaver.LeafSet(), overlay.Departed, leaver))
		leaver.guest = true
		r.awaitAll(time.Second, []guid.ID{r.send(leaver)})
		r.converge(3 * time.Second)

		evicted := r.pick(r.members())
		evicted.guest = true // It runs on, and keeps asking for its place.
		for _, p := range r.members() {
			p.Forget(evicted.id)
		}
		r.Run(20 * time.Second)
		r.converge(0)
		for _, p := range r.members() {
			if slices.Contains(p.Known(), evicted.id) {
				r.t.Fatal("a forgotten peer is still known")
			}
		}
	})
}

func TestPartitionsHeal(t *testing.T) {
	cuts := map[string]func(r *ring, i int, p *peer) bool{
		"halves":  func(r *ring, i int, _ *peer) bool { return i < len(r.peers)/2 },
		"mixed":   func(_ *ring, i int, _ *peer) bool { return i%2 == 0 },
		"founder": func(r *ring, _ int, p *peer) bool { return p == r.peers[0] },
	}
	for name, apart := range cuts {
		t.Run(name, func(t *testing.T) {
			sizes(t, 1, func(r *ring) {
				for i, p := range r.members() {
					if apart(r, i, p) {
						r.side[p.id] = 1
					}
				}
				r.converge(40 * time.Second)
				r.Run(time.Duration(r.Rand().IntN(60)) * time.Second)
				clear(r.side)
				r.converge(30 * time.Second)
				r.checkRouting()
			})
		})
	}
}

func TestAWholeSideOfTheLeafSetDies(t *testing.T) {
	seeds(t, 3, overlay.Config{LeafSet: 8}, func(r *ring) {
		r.grow(60)
		for _, p := range r.members()[10:25] {
			p.node.Crash()
		}
		r.converge(30 * time.Second)
		r.checkRouting()
	})
}

func TestRingShrinksToAFew(t *testing.T) {
	seeds(t, 2, overlay.Config{}, func(r *ring) {
		r.grow(60)
		for _, p := range r.peers[5:] {
			p.node.Crash()
			r.Run(300 * time.Millisecond)
		}
		r.Run(15 * time.Second)
		r.converge(0)
		for _, p := range r.members() {
			if p.Size() != 5 {
				r.t.Fatalf("size %v, want 5", p.Size())
			}
		}
	})
}

func TestRoutingOverABadNetwork(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		r.fate = r.badNetwork(3)
		for range 5 {
			r.add().Join([]guid.ID{r.peers[0].id})
			r.checkRouting()
		}
		r.fate = nil
		r.converge(5 * time.Second)
	})
}

// badNetwork loses that percentage of messages, repeats as many, and reorders all.
func (r *ring) badNetwork(percent int) func(_, _ guid.ID, _ proc.Message) sim.Fate {
	return func(_, _ guid.ID, _ proc.Message) sim.Fate {
		fate := sim.Fate{Lost: r.Rand().IntN(100) < percent, Late: time.Duration(r.Rand().IntN(50)) * time.Millisecond}
		if r.Rand().IntN(100) < percent {
			fate.Again = time.Duration(1+r.Rand().IntN(1000)) * time.Millisecond
		}
		return fate
	}
}

// The seed picks the faults. After them comes calm, and the ring must mend.
func TestRingMendsAfterRandomFaults(t *testing.T) {
	sizes(t, 3, func(r *ring) {
		r.fate = r.badNetwork(r.Rand().IntN(20))
		for range 20 {
			members := r.members()
			p := r.pick(members)
			switch r.Rand().IntN(5) {
			case 0:
				r.add().Join([]guid.ID{p.id, r.pick(members).id})
			case 1:
				p.node.Crash()
				r.After(time.Duration(r.Rand().IntN(5000))*time.Millisecond, func() {
					if known := p.Known(); len(known) > 0 {
						r.start(p.id, false).Resume(known)
					} else {
						r.start(p.id, false).Join([]guid.ID{r.peers[0].id})
					}
				})
			case 2:
				if len(members) > 3 {
					p.node.Freeze()
					r.After(time.Duration(r.Rand().IntN(5000))*time.Millisecond, p.node.Thaw)
				}
			case 3:
				r.side[p.id] = r.Rand().IntN(3)
			case 4:
				r.send(p)
			}
			r.Run(time.Duration(r.Rand().IntN(2000)) * time.Millisecond)
		}
		r.fate = nil
		clear(r.side)
		r.Run(11 * time.Second) // Messages from the time of the faults expire.
		r.converge(30 * time.Second)
		r.misrouted = 0
		r.checkRouting()
	})
}
