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

// addGuest joins a guest, all of whose messages must pass GuestMay.
func (r *ring) addGuest() *peer {
	g := r.start(guid.Random(r.Rand()), true)
	others := r.fate
	r.fate = func(from, to guid.ID, m proc.Message) sim.Fate {
		if from == g.id && !overlay.GuestMay(m.(wire.Message)) {
			r.t.Errorf("a guest sent %#v", m)
		}
		if others != nil {
			return others(from, to, m)
		}
		return sim.Fate{}
	}
	g.Join([]guid.ID{r.pick(r.members()).id})
	r.within(25*time.Millisecond, "a guest's join", g.Ready)
	return g
}

func TestGuestsLeaveNoTrace(t *testing.T) {
	sizes(t, 1, func(r *ring) {
		var guests []*peer
		for range 10 {
			g := r.addGuest()
			g.Route(g.id, &wire.Parcel{})
			r.awaitAll(time.Second, []guid.ID{g.id, r.send(g), r.send(g)})
			guests = append(guests, g)
		}
		r.Run(40 * time.Second)
		for _, g := range guests {
			r.kill(g)
			for _, p := range r.members() {
				if slices.Contains(p.Known(), g.id) {
					r.t.Fatal("a member knows a guest")
				}
			}
		}
		r.Run(5 * time.Second)
		if r.count(overlay.Suspected)+r.count(overlay.Dead) > 0 {
			r.t.Error("the ring noticed the death of its guests")
		}
	})
}

func TestNewGuestIsSureOnlyOfTrueRoots(t *testing.T) {
	sizes(t, 2, func(r *ring) {
		g := r.addGuest()
		for range 1000 {
			key := guid.Random(r.Rand())
			if root, sure := g.Root(key); sure && root != r.root(key) {
				r.t.Fatalf("sure of %v for %v, want %v", root, key, r.root(key))
			}
			r.Run(200 * time.Microsecond)
		}
		if _, sure := g.Root(g.id); !sure {
			r.t.Error("never sure")
		}
	})
}

func TestGuestWorksAtOnceAfterSleep(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.grow(4)
		g := r.addGuest()
		r.Run(time.Second)
		g.node.Freeze()
		r.kill(r.peers[1])
		r.grow(1)
		r.Run(time.Hour)
		g.node.Thaw()
		for range 10 {
			r.awaitAll(100*time.Millisecond, []guid.ID{r.send(g)})
		}
	})
}

func TestGuestWorksAtOnceAfterAnHourOffline(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		r.grow(4)
		g := r.addGuest()
		r.Run(time.Second)
		r.side[g.id] = 1
		r.kill(r.peers[0])
		r.Run(time.Hour + 200*time.Millisecond)
		clear(r.side)
		r.awaitAll(100*time.Millisecond, []guid.ID{r.send(g)})
	})
}

func TestGuestMayNotActAsAMember(t *testing.T) {
	for _, m := range []wire.Message{
		&wire.Greet{}, &wire.Ping{}, &wire.Greeting{}, &wire.Welcome{}, &wire.Meet{}, &wire.Beat{}, &wire.Gone{},
		&wire.Pong{}, &wire.HopAck{}, &wire.Arrived{}, &wire.Reserve{}, &wire.SpreadEcho{},
		&wire.Route{Hops: 2}, &wire.Route{Hops: 1, Purpose: wire.RouteJoin}, &wire.Spread{Branch: wire.Branch{Depth: 1}},
	} {
		if overlay.GuestMay(m) {
			t.Errorf("a guest may send %#v", m)
		}
	}
}
