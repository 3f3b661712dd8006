package overlay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

var nothing = &wire.Parcel{}

// cutLink loses all messages between two peers for a while.
func (r *ring) cutLink(a, b *peer, d time.Duration) {
	end := r.Now() + d
	r.fate = func(from, to guid.ID, _ proc.Message) sim.Fate {
		return sim.Fate{Lost: r.Now() < end && (from == a.id && to == b.id || from == b.id && to == a.id)}
	}
}

func (r *ring) readyMembers() []*peer {
	return slices.DeleteFunc(r.members(), func(p *peer) bool { return !p.Ready() })
}

// churn replaces one peer each second, and routes that many messages meanwhile.
func (r *ring) churn(seconds, messages int) {
	for range seconds {
		r.pick(r.readyMembers()).node.Crash()
		ready := r.readyMembers()
		r.add().Join([]guid.ID{r.pick(ready).id, r.pick(ready).id, r.pick(ready).id})
		for range messages {
			r.send(r.pick(ready))
			r.Run(time.Second / time.Duration(messages))
		}
	}
}

// churned runs a test on a ring whose peers have all just seen many deaths.
func churned(t *testing.T, test func(r *ring)) {
	t.Helper()
	seeds(t, 2, overlay.Config{}, func(r *ring) {
		r.grow(45)
		r.churn(45, 1)
		r.converge(10 * time.Second)
		r.Run(time.Second)
		test(r)
	})
}

func TestUnderChurnKeysMoveBeforeTheVerdict(t *testing.T) {
	churned(t, func(r *ring) {
		deaths, root := r.count(overlay.Dead), r.pick(r.members())
		root.node.Crash()
		r.pick(r.members()).Route(root.id, nothing)
		r.awaitAll(700*time.Millisecond, []guid.ID{root.id})
		if r.count(overlay.Dead) > deaths {
			r.t.Error("the verdict came early")
		}
	})
}

func TestUnderChurnOneBadLinkMovesNoKey(t *testing.T) {
	churned(t, func(r *ring) {
		members := r.members()
		root, neighbour := members[7], members[8]
		r.cutLink(root, neighbour, 750*time.Millisecond)
		key := root.id.Add(neighbour.id.Sub(root.id).Half().Half())
		neighbour.Route(key, nothing)
		r.awaitAll(3*time.Second, []guid.ID{key})
	})
}

func TestUnderChurnAPauseTeachesPatience(t *testing.T) {
	churned(t, func(r *ring) {
		members := r.members()
		root, neighbour := members[7], members[8]
		key := root.id.Add(neighbour.id.Sub(root.id).Half().Half())
		for range 2 {
			r.misrouted, r.delivered[key] = 0, 0
			root.node.Freeze()
			r.After(900*time.Millisecond, root.node.Thaw)
			members[10].Route(key, nothing)
			r.Run(3 * time.Second)
		}
		r.awaitAll(0, []guid.ID{key})
		if r.falseDeaths > 0 {
			r.t.Errorf("%d false deaths", r.falseDeaths)
		}
	})
}

func TestChurnFarApartBuriesOnlyTheDead(t *testing.T) {
	for name, fate := range farFates {
		t.Run(name, func(t *testing.T) {
			seeds(t, 1, overlay.Config{}, func(r *ring) {
				r.Latency = func(_, _ *sim.Node) time.Duration { return farRTT / 2 }
				r.grow(50)
				r.fate = fate(r)
				r.churn(90, 50)
				r.t.Logf("%d delivered, %d misrouted, %d false deaths", len(r.delivered), r.misrouted, r.falseDeaths)
				if r.falseDeaths+r.misrouted > 0 {
					r.t.Fail()
				}
			})
		})
	}
}
