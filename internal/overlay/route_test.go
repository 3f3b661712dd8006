package overlay_test

import (
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

func (r *ring) trace(from *peer, key guid.ID) (route []overlay.Hop) {
	r.t.Helper()
	from.Trace(key, func(hops []overlay.Hop, _ bool) { route = hops })
	r.within(time.Second, "a trace", func() bool { return route != nil })
	if route[0].Peer != from.id || route[len(route)-1].Peer != r.root(key) {
		r.t.Fatalf("the route to %v is %v", key, route)
	}
	return route
}

// farKey returns a key that takes more than one hop from a peer.
func (r *ring) farKey(from *peer) guid.ID {
	r.t.Helper()
	for range 1000 {
		key := guid.Random(r.Rand())
		r.trace(from, key) // The first hop may name the root for an empty slot.
		if len(r.trace(from, key)) > 2 {
			return key
		}
	}
	r.t.Fatal("every key takes one hop")
	return guid.ID{}
}

func TestSecondLookupGoesStraightToTheRoot(t *testing.T) {
	seeds(t, 2, overlay.Config{LeafSet: 8, PerSlot: 1, Remember: 10}, func(r *ring) {
		r.grow(60)
		asker := r.peers[0]
		key := r.farKey(asker)
		asker.Lookup(key, func(guid.ID, bool) {})
		r.Run(time.Second)
		if route := r.trace(asker, key); len(route) != 2 || route[1].Rule != overlay.RuleRemembered {
			r.t.Fatalf("the route is %v", route)
		}
		for range 100 {
			r.awaitAll(time.Second, []guid.ID{r.send(asker)})
		}
		if n := asker.Remembered(); n != 10 {
			r.t.Fatalf("it remembers %d peers, want its limit of 10", n)
		}
	})
}

func TestMessageOutlivesThePeerThatCarriesIt(t *testing.T) {
	seeds(t, 2, overlay.Config{LeafSet: 8, PerSlot: 1}, func(r *ring) {
		r.grow(60)
		asker := r.peers[0]
		key := r.farKey(asker)
		// The first hop acknowledges the message, and crashes with it.
		carrier := r.trace(asker, key)[1].Peer
		r.fate = func(from, _ guid.ID, m proc.Message) sim.Fate {
			_, onward := m.(*wire.Route)
			if _, ack := m.(*wire.HopAck); ack && from == carrier {
				r.Node(carrier).Crash()
			}
			return sim.Fate{Lost: onward && from == carrier}
		}
		asker.Route(key, &wire.Parcel{})
		r.awaitAll(5*time.Second, []guid.ID{key})
	})
}

func TestSuspectKeepsItsKeys(t *testing.T) {
	sizes(t, 1, func(r *ring) {
		root := r.pick(r.peers)
		root.node.Freeze()
		r.After(900*time.Millisecond, root.node.Thaw)
		r.pick(r.members()).Route(root.id, &wire.Parcel{})
		r.awaitAll(2*time.Second, []guid.ID{root.id})
	})
}

func TestLookupsWithoutARingFailInTime(t *testing.T) {
	seeds(t, 1, overlay.Config{}, func(r *ring) {
		p, failed := r.add(), 0
		p.Join([]guid.ID{guid.Random(r.Rand())})
		for range 20_000 {
			p.Lookup(p.id, func(_ guid.ID, ok bool) {
				if !ok {
					failed++
				}
			})
		}
		if r.Run(0); failed != 20_000-16_384 {
			r.t.Fatalf("%d lookups were refused at once", failed)
		}
		r.within(10*time.Second, "giving up", func() bool { return failed == 20_000 })
	})
}
