package simpastry_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/testnet/simpastry"
)

// witness adds a byte to each message that it forwards, and notes its up-calls.
type witness struct {
	pastry.Base
	*notes
	peer  pastry.Peer
	leafs []guid.ID
}

type notes struct {
	path, nexts []guid.ID
	delivered   []pastry.Message
	// stopAt, if above zero, is the hop that stops the message.
	stopAt int
	// rekey, if set, is given to the message at its origin.
	rekey guid.ID
}

func (w *witness) Forward(m *pastry.Message, next guid.ID) bool {
	w.path = append(w.path, w.peer.Self())
	w.nexts = append(w.nexts, next)
	m.Data = append(slices.Clone(m.Data), 1)
	if !w.rekey.IsZero() {
		m.Key = w.rekey
	}
	return len(w.path) != w.stopAt
}

func (w *witness) Deliver(m pastry.Message) {
	w.path = append(w.path, w.peer.Self())
	w.delivered = append(w.delivered, m)
}

func (w *witness) LeafSetChanged(members []guid.ID) { w.leafs = members }

func grow(t *testing.T) (*simpastry.Ring, *notes, []*witness) {
	r, n := simpastry.New(1), &notes{}
	r.LeafSet = 4
	var all []*witness
	for range 80 {
		if _, err := r.Join(func(p pastry.Peer) pastry.Application {
			all = append(all, &witness{notes: n, peer: p})
			return all[len(all)-1]
		}); err != nil {
			t.Fatal(err)
		}
	}
	r.Run(5 * time.Second)
	return r, n, all
}

func rootOf(r *simpastry.Ring, key guid.ID) guid.ID {
	return slices.MinFunc(r.Peers(), func(a, b *simpastry.Peer) int { return key.Nearer(a.Self(), b.Self()) }).Self()
}

func TestEachHopMayChangeOrStopAMessage(t *testing.T) {
	r, n, _ := grow(t)
	stopped := 0
	for _, from := range r.Peers() {
		key := guid.Random(r.Rand())
		*n = notes{}
		receipt, err := r.Route(from, key, nil)
		if err != nil || receipt != (pastry.Receipt{Peer: rootOf(r, key)}) || len(n.delivered) != 1 {
			t.Fatalf("%+v, %v, with %d deliveries", receipt, err, len(n.delivered))
		}
		m := n.delivered[0]
		if m.Key != key || m.Origin != from.Self() || len(m.Data) != len(n.nexts) || n.path[0] != m.Origin || !slices.Equal(n.path[1:], n.nexts) {
			t.Fatalf("%+v came by %v, with the next hops %v", m, n.path, n.nexts)
		}
		if len(n.nexts) < 2 {
			continue
		}
		*n = notes{stopAt: 2}
		receipt, err = r.Route(from, key, nil)
		if r.Run(time.Second); err != nil || receipt != (pastry.Receipt{Peer: n.path[1], Stopped: true}) || len(n.path) != 2 {
			t.Fatalf("%+v, %v, by %v", receipt, err, n.path)
		}
		stopped++
		*n = notes{rekey: guid.Random(r.Rand())}
		if receipt, err = r.Route(from, key, nil); err != nil || receipt.Peer != rootOf(r, n.rekey) {
			t.Fatalf("with a new key: %+v, %v", receipt, err)
		}
	}
	if stopped == 0 {
		t.Fatal("no route had two hops")
	}
}

func TestRouteSaysWhyItFails(t *testing.T) {
	r, _, _ := grow(t)
	bare, err := r.Join(nil)
	if err != nil {
		t.Fatal(err)
	}
	from := r.Peers()[0]
	if receipt, err := r.Route(from, bare.Self(), nil); !errors.Is(err, pastry.ErrNoApplication) || receipt.Peer != bare.Self() {
		t.Errorf("to a root without the application: %+v, %v", receipt, err)
	}
	if _, err := r.Route(bare, from.Self(), make([]byte, pastry.MaxData)); err != nil {
		t.Errorf("from a peer without it: %v", err)
	}
	if _, err := r.Route(from, from.Self(), make([]byte, pastry.MaxData+1)); !errors.Is(err, kv.ErrTooLarge) {
		t.Errorf("too large: %v", err)
	}
}

func TestLeafSetChangesAreTold(t *testing.T) {
	r, _, all := grow(t)
	w := all[0]
	dead := w.leafs[0]
	r.Node(dead).Crash()
	r.Run(10 * time.Second)
	if len(w.leafs) != 4 || slices.Contains(w.leafs, dead) || !slices.Equal(w.leafs, w.peer.LeafSet()) {
		t.Fatalf("after the death of %v, the application knows of %v", dead, w.leafs)
	}
}
