package dht_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestLinkLimitBelowTheTableMovesNothing(t *testing.T) {
	ctx := bounded(t)
	const peers, leafSet = 12, 8
	r := testnet.ForTest(t, peers, dht.Config{LeafSet: leafSet, MaxLinks: 1, ReplaceAfter: time.Hour})
	since := time.Now()
	n := r.Node(0)
	for range 2 {
		for _, other := range r.Nodes() {
			sure(n.StatusOf(ctx, other.ID()))
		}
		waitUntil(t, "only the leaf set is linked", func() bool { return sure(n.Status(ctx)).Counts.Links <= leafSet })
		eachSeed(t, n, kv.Put)
	}
	if e, ok := sawSince(r, since, dht.EventDead, dht.EventArcMoved); ok {
		t.Fatalf("%+v", e)
	}
}

func TestCancellingClientsLeaveNothingBehind(t *testing.T) {
	ctx := bounded(t)
	r := testnet.ForTest(t, 3, dht.Config{ReplaceAfter: time.Hour})
	n, ids := r.Node(0), idsOf(r.Nodes())
	for _, peer := range r.Nodes() {
		peer.HandleStream("sink", dht.Member, func(_ dht.Caller, s dht.Stream) { _, _ = io.Copy(io.Discard, s) })
		peer.HandleAsk("never", dht.Member, func(ctx context.Context, _ []byte) []byte { <-ctx.Done(); return nil })
		sure(n.StatusOf(ctx, peer.ID()))
	}
	baseline := runtime.NumGoroutine()

	r.Freeze(2)
	var clients sync.WaitGroup
	for i := range 500 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for range 4 {
				ctx, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(100))*time.Millisecond)
				switch peer := ids[1+random.IntN(2)]; random.IntN(4) {
				case 0:
					_, _ = n.Do(ctx, kv.Op{Kind: kv.Put, Key: seedKey(i)})
				case 1:
					_, _ = n.Locate(ctx, seedKey(i))
				case 2:
					_, _ = n.AskPeer(ctx, peer, "never", nil)
				case 3:
					if s, err := n.OpenStream(ctx, peer, "sink"); err == nil {
						<-ctx.Done()
						s.Close()
					}
				}
				cancel()
			}
		})
	}
	clients.Wait()
	waitUntil(t, "all streams have ended", func() bool {
		return sure(n.Status(ctx)).Counts.Streams+sure(r.Node(1).Status(ctx)).Counts.Streams == 0
	})
	r.Thaw(2)
	noError(t, r.Settle(ctx))
	waitUntil(t, "goroutines are back at their baseline", func() bool { return runtime.NumGoroutine() <= baseline+10 })
}

func TestPeerLongDownIsTakenBackAtOnce(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	var dials atomic.Int32
	a := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	b := startReady(t, dht.Config{Dir: t.TempDir(), Listen: loopback, Join: sure(a.Invite(ctx, dht.Invitation{}))})
	b.Abort()
	waitUntil(t, "many dials have failed", func() bool {
		_, err := a.StatusOf(ctx, b.ID())
		return err != nil && dials.Load() > 50
	})
	// It cannot dial, so only the other's next dial can bring it back.
	startReady(t, dht.Config{Dir: b.Dir(), Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }})
	waitUntil(t, "it is in the leaf set again", func() bool { return len(sure(a.Status(ctx)).LeafSet) == 1 })
	sure(a.StatusOf(ctx, b.ID()))
}

func TestFortyGuestsKilledUnderLoadMoveNothing(t *testing.T) {
	ctx := bounded(t)
	r := testnet.ForTest(t, 3, dht.Config{ReplaceAfter: time.Hour})
	members := r.Nodes()
	since := time.Now()
	var joins errgroup.Group
	joins.SetLimit(4)
	for range 40 {
		joins.Go(func() error { _, err := r.Add(ctx, dht.Guest); return err })
	}
	noError(t, joins.Wait())

	var load sync.WaitGroup
	acknowledged := make([]atomic.Int64, 40)
	for i, guest := range r.Nodes()[3:] {
		load.Go(func() {
			for r.Node(3+i) != nil && ctx.Err() == nil {
				if sum, err := guest.Do(ctx, kv.Op{Kind: kv.Add, Key: seedKey(i), Delta: 1}); err == nil {
					acknowledged[i].Store(sum.Number)
				}
			}
		})
	}
	for i := range acknowledged {
		waitUntil(t, "each guest has written", func() bool { return acknowledged[i].Load() > 0 })
	}
	for i := range 40 {
		load.Go(func() { r.Kill(3 + i) })
	}
	load.Wait()

	for i := range acknowledged {
		if sum := sure(insist(ctx, members[0], kv.Op{Kind: kv.Add, Key: seedKey(i)})); sum.Number < acknowledged[i].Load() {
			t.Errorf("guest %d counted to %d, but the ring has %d", i, acknowledged[i].Load(), sum.Number)
		}
	}
	waitUntil(t, "the ring has forgotten the guests", func() bool {
		return !slices.ContainsFunc(members, func(n *dht.Node) bool {
			s := sure(n.Status(ctx))
			return s.Counts.Guests > 0 || len(s.LeafSet) != 2
		})
	})
	if e, ok := sawSince(r, since, dht.EventArcMoved, dht.EventArcSplit); ok {
		t.Fatalf("%+v", e)
	}
}
