package dht_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestFortyPeersRouteEveryKeyToItsRoot(t *testing.T) {
	// A small leaf set makes longer routes, and far fewer TLS handshakes.
	r := testnet.ForTest(t, 40, dht.Config{LeafSet: 8, ReplaceAfter: time.Hour})
	ctx := bounded(t)
	guest := sure(r.Add(ctx, dht.ReadOnly))
	ids := slices.DeleteFunc(idsOf(r.Nodes()), func(id guid.ID) bool { return id == guest.ID() })
	longestRoute := 0
	for i, n := range r.Nodes() {
		onSteadyRing(t, r, func() error {
			for k := range 10 {
				key := fmt.Sprint(i, "/", k)
				id := guid.Of([]byte(key))
				want := slices.MinFunc(ids, id.Nearer)
				if k == 0 { // Locate dials the root and a replica, which costs more than all the lookups.
					l, err := n.Locate(ctx, key)
					if err != nil || l.GUID != id || l.Route[0] != n.ID() || l.Route[len(l.Route)-1] != want || len(l.Replicas) < 3 {
						return errors.Join(err, fmt.Errorf("%q has the root %v, but peer %d finds %+v", key, want, i, l))
					}
					longestRoute = max(longestRoute, len(l.Route))
				}
				if root, err := n.Root(ctx, id); err != nil || root != want {
					return errors.Join(err, fmt.Errorf("%q has the root %v, but peer %d finds %v", key, want, i, root))
				}
			}
			return nil
		})
	}
	if longestRoute < 3 {
		t.Error("no route went beyond a leaf set")
	}
	onSteadyRing(t, r, func() error {
		s, err := guest.RingStatus(ctx)
		if err != nil || len(s.Peers) != len(ids) || s.Coordinator != slices.MaxFunc(ids, guid.ID.Compare) {
			return errors.Join(err, fmt.Errorf("%d peers, with the coordinator %v", len(s.Peers), s.Coordinator))
		}
		return nil
	})
}

func TestRingStatusNamesThePeersToStart(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 3, dht.Config{})
	a, b, c := r.Node(0), r.Node(1), r.Node(2)
	b.SetService("api", "127.0.0.1:9")
	b.Report("answer", func() float64 { return 42 })
	s := sure(a.RingStatus(ctx))
	of := s.Peers[slices.IndexFunc(s.Peers, func(p dht.Status) bool { return p.ID == b.ID() })]
	if len(s.Unavailable) > 0 || of.API != "127.0.0.1:9" || of.Figures["answer"] != 42 || of.Counts.Arcs != 16 {
		t.Fatalf("%+v", s)
	}
	if detail := sure(a.StatusOf(ctx, b.ID())); len(detail.Arcs) != 16 || len(detail.Table) == 0 {
		t.Fatalf("%+v", detail)
	}

	events := a.Events(ctx)
	r.Kill(1)
	r.Kill(2)
	var kinds []dht.EventKind
	for e := range events {
		if kinds = append(kinds, e.Kind); e.Kind == dht.EventRepaired {
			break
		}
	}
	if !slices.Contains(kinds, dht.EventDead) {
		t.Fatalf("the events were %q", kinds)
	}
	s = sure(a.RingStatus(ctx))
	if len(s.Unavailable) != 16 || len(s.Start) != 2 {
		t.Fatalf("%+v", s)
	}
	for _, n := range []*dht.Node{b, c} {
		if !slices.ContainsFunc(s.Start, func(p dht.Absent) bool { return p.ID == n.ID() && slices.Equal(p.Addresses, n.Addresses()) }) {
			t.Errorf("%v is not among %+v", n.ID(), s.Start)
		}
	}
}

func TestStoppingThreeOfFiveLeavesTwoServing(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 5, dht.Config{ReplaceAfter: time.Hour})
	eachSeed(t, r.Node(0), kv.Put)
	for i := range 3 {
		noError(t, r.Stop(i))
	}
	eachSeed(t, r.Node(3), kv.Get)
	eachSeed(t, r.Node(4), kv.Put)

	var all errgroup.Group
	all.Go(func() error { return r.Stop(3) })
	all.Go(func() error { return r.Stop(4) })
	noError(t, all.Wait())
	for i := range 5 {
		sure(r.Restart(ctx, i))
	}
	noError(t, r.Settle(ctx))
	eachSeed(t, r.Node(1), kv.Get)
}

func TestLeaveIsForGood(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 3, dht.Config{})
	eachSeed(t, r.Node(0), kv.Put)
	for i := range 2 {
		n := r.Node(i)
		noError(t, errors.Join(n.Leave(ctx), n.Err(), n.Close()))
		noError(t, r.Settle(ctx))
	}
	last := r.Node(2)
	if _, err := r.Restart(ctx, 0); !errors.Is(err, dht.ErrLeft) {
		t.Fatalf("starting a peer that has left: %v", err)
	}
	if err := last.Leave(ctx); err == nil || !strings.Contains(err.Error(), "add a peer") {
		t.Fatalf("the last peer leaving: %v", err)
	}
	eachSeed(t, last, kv.Get)
}

func TestEvictionHoldsThroughRestartsAndMovesReplicas(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 4, dht.Config{ReplaceAfter: time.Hour})
	eachSeed(t, r.Node(0), kv.Put)
	victim := r.Node(3)
	r.Freeze(3) // So it never hears of its eviction.
	noError(t, r.Node(0).Evict(ctx, victim.ID()))
	waitUntil(t, "the others hold all arcs", func() bool {
		return !slices.ContainsFunc(r.Nodes()[:3], func(n *dht.Node) bool {
			s := sure(n.Status(ctx))
			return !s.Settled || s.Counts.Arcs != 16
		})
	})
	for i := range 4 {
		r.Kill(3 - i)
	}
	sure(r.Restart(ctx, 1))
	sure(r.Restart(ctx, 2))
	victim = sure(r.Restart(ctx, 3))
	waitStopped(t, victim)
	if !errors.Is(victim.Err(), dht.ErrEvicted) {
		t.Fatal(victim.Err())
	}
	eachSeed(t, r.Node(1), kv.Get)
	if err := r.Node(1).Evict(ctx, r.Node(2).ID()); err == nil || !strings.Contains(err.Error(), "no majority") {
		t.Fatalf("evicting a peer that the majority needs: %v", err)
	}
}

func TestRevokedTicketAdmitsNobodyAnywhere(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := testnet.ForTest(t, 2, dht.Config{})
	ticket := sure(r.Node(0).Invite(ctx, dht.Invitation{Role: dht.Guest}))
	guest := startReady(t, dht.Config{Dir: t.TempDir(), Join: ticket})
	noError(t, r.Node(1).Revoke(ctx, ticket))
	if _, err := dht.Start(ctx, dht.Config{Dir: t.TempDir(), Join: ticket}); !errors.Is(err, dht.ErrTicket) {
		t.Fatalf("joining with the revoked ticket: %v", err)
	}
	eachSeed(t, guest, kv.Put)
	noError(t, r.Node(1).EvictGuestsOf(ctx, ticket))
	waitStopped(t, guest)
	if !errors.Is(guest.Err(), dht.ErrEvicted) {
		t.Fatal(guest.Err())
	}
}
