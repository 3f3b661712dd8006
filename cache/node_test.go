package cache_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/testnet"
)

// onNode starts a cache on a real peer.
func (w *world) onNode(node *dht.Node) *peer {
	p := &peer{dir: w.TempDir()}
	w.startOn(p, node)
	w.peers = append(w.peers, p)
	return p
}

func TestOnRealPeersAndGuests(t *testing.T) {
	body, g := noise(3<<20), make(gate)
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			halting(body, g, anHour, lengthOf(body))(rw, r)
		} else {
			serving(r.URL.Path, anHour)(rw, r)
		}
	})
	local := testnet.ForTest(t, 3, dht.Config{})
	must(local.Add(t.Context(), dht.Guest))
	must(local.Add(t.Context(), dht.CacheOnly))
	for _, node := range local.Nodes() {
		w.onNode(node)
	}
	var streaming sync.WaitGroup
	streaming.Add(25)
	go func() { streaming.Wait(); close(g) }()
	inParallel(25, func(i int) {
		start, rest := w.open(w.peers[i%5].mirror+"/slow", len(body)/2)
		defer rest.Close()
		streaming.Done()
		if end, err := io.ReadAll(rest); err != nil || string(start)+string(end) != body {
			t.Errorf("client %d got other bytes (%v)", i, err)
		}
	})
	w.expectFetches(1)

	// What guests fetched outlives them, and moves to a home that joins later.
	fetchAll := func(p *peer) {
		for i := range 30 {
			w.expect(w.get(fmt.Sprint(p.mirror, "/", i)), 200, fmt.Sprint("/", i))
		}
	}
	fetchAll(w.peers[4])
	if _, err := w.peers[4].PurgeAll(t.Context()); err == nil {
		t.Error("a cache-only guest purged the ring")
	}
	local.Kill(4)
	joiner := w.onNode(must(local.Add(t.Context(), dht.Member)))
	must(0, local.Settle(t.Context()))
	fetchAll(joiner)
	w.expectFetches(31)
	if purged := must(w.peers[3].Purge(t.Context(), w.upstream+"/slow")); purged.Copies != 4 || purged.Peers != 5 {
		t.Errorf("a guest's purge: %+v", purged)
	}
}

var _ cache.Ring = (*dht.Node)(nil)
