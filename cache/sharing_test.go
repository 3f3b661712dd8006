package cache_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func TestManyClientsShareOneColdSlowDownload(t *testing.T) {
	body := noise(300_000)
	for name, headers := range map[string][]string{
		"known length":       {anHour, lengthOf(body)},
		"unknown length":     {anHour},
		"no word on caching": {lengthOf(body)},
	} {
		t.Run(name, func(t *testing.T) {
			g := make(gate)
			w := newWorld(t, 5, halting(body, g, headers...))
			var streaming sync.WaitGroup
			streaming.Add(25)
			go func() { streaming.Wait(); close(g) }() // the origin ends only once all have the first half
			inParallel(25, func(i int) {
				start, rest := w.open(w.peers[i%5].mirror+"/file", len(body)/2)
				defer rest.Close()
				streaming.Done()
				if end, err := io.ReadAll(rest); err != nil || string(start)+string(end) != body {
					t.Errorf("client %d got other bytes (%v)", i, err)
				}
			})
			w.expectFetches(1)
			all := must(w.peers[0].RingStats(t.Context()))
			if all.Misses != 1 || all.Hits() != 24 || all.OriginBytes != int64(len(body)) || len(all.Peers) != 5 {
				t.Errorf("the ring counts %+v", all.Stats)
			}
		})
	}
}

func TestAClientThatHangsUpHarmsNoOther(t *testing.T) {
	body, head, middle := noise(100_000), make(gate), make(gate)
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		head.wait(r)
		halting(body, middle, anHour)(rw, r)
	})
	w.makeHome(w.peers[1])
	p := w.peers[0]
	ctx, hangUp := context.WithCancel(t.Context())
	go roundTrip(w.client, newRequest(http.MethodGet, p.mirror+"/file").WithContext(ctx))
	eventually(t, "the first client has caused the fetch", func() bool { return w.fetches.Load() == 1 })
	patient := make(chan result)
	go func() { patient <- w.get(p.mirror + "/file") }()
	eventually(t, "both wait", func() bool { return p.Waiting() == 2 })
	hangUp()
	eventually(t, "the first has gone", func() bool { return p.Waiting() == 1 })
	close(head)
	_, third := w.open(p.mirror+"/file", 10)
	third.Close()
	close(middle)
	w.expect(<-patient, 200, body)
	w.expectFetches(1)
}

func TestEachTierServesInTurn(t *testing.T) {
	w := newWorld(t, 3, serving("hello", anHour))
	w.makeHome(w.peers[2])
	for _, step := range []struct {
		peer   int
		status string
	}{{0, "fwd=uri-miss; fwd-status=200; stored"}, {1, "hit; detail=peer"}, {1, "hit; detail=disk"}, {1, "hit; detail=memory"}} {
		r := w.get(w.peers[step.peer].mirror + "/a")
		w.expect(r, 200, "hello")
		w.expectHeader(r, "Cache-Status", step.status)
		w.expectHeader(r, "Via", "1.1 kringle-")
	}
	// A popular object no longer needs its home.
	w.peers[2].node.Freeze()
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, "hello")
	w.expectFetches(1)
	eventually(t, "the saved bytes are counted", func() bool { return w.peers[1].Stats().SavedBytes == 15 })
}

func TestANewHomeTakesTheObjectFromItsNeighbour(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) { serving(r.URL.Path, anHour)(rw, r) })
	for i := range 20 {
		w.get(fmt.Sprint(w.peers[0].mirror, "/", i))
	}
	w.grow(2)
	for i := range 20 {
		w.expect(w.get(fmt.Sprint(w.peers[2].mirror, "/", i)), 200, fmt.Sprint("/", i))
	}
	w.expectFetches(20)
	if w.peers[1].Stats().Objects == 0 {
		t.Error("the new home took nothing over")
	}
}

func TestPeersThatTakeEachOtherForTheHomeDoNotDeadlock(t *testing.T) {
	g := make(gate)
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) { g.wait(r); serving("x", anHour)(rw, r) })
	w.peers[0].node.Believe(w.peers[1].node.ID())
	w.peers[1].node.Believe(w.peers[0].node.ID())
	go func() {
		eventually(t, "both ask", func() bool { return w.peers[0].Waiting()+w.peers[1].Waiting() == 2 })
		close(g)
	}()
	inParallel(2, func(i int) { w.expect(w.get(w.peers[i].mirror+"/a"), 200, "x") })
}

func TestEveryRequestEndsWhilePeersJoinAndLeave(t *testing.T) {
	padding := noise(200_000)
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) { serving(r.URL.Path+padding, anHour)(rw, r) })
	stable := w.peers[:2:2]
	var done atomic.Int64
	var clients sync.WaitGroup
	clients.Go(func() {
		inParallel(4, func(client int) {
			for i := range 40 {
				path := fmt.Sprint("/", i, "-", client/2)
				w.expect(w.get(stable[client%2].mirror+path), 200, path+padding)
				done.Add(1)
			}
		})
	})
	for round := range int64(16) {
		p := w.add(ring.Member, "")
		eventually(t, "more requests have ended", func() bool { return done.Load() >= 10*round })
		p.Close()
		p.node.Leave()
	}
	clients.Wait()
}

func TestTheNextPeerStandsInForAFrozenHome(t *testing.T) {
	w := newWorld(t, 0, serving("x", anHour))
	t.Parallel()
	w.config.Patience = 6 * time.Second
	w.grow(4)
	w.makeHome(w.peers[3])
	w.peers[3].node.Freeze()
	inParallel(3, func(i int) { w.expect(w.get(w.peers[i].mirror+"/a"), 200, "x") })
	w.expectFetches(1)
}

func TestASlowOriginIsNotAFrozenHome(t *testing.T) {
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		time.Sleep(4 * time.Second)
		serving("x", anHour)(rw, r)
	})
	t.Parallel()
	w.config.Patience = 3 * time.Second
	w.grow(2)
	w.makeHome(w.peers[1])
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, "x")
	w.expectFetches(1)
}

func TestADownloadGoesOnWhenItsHomeIsLost(t *testing.T) {
	body := noise(400_000)
	for _, c := range []struct {
		name, tag, again string
		freeze, whole    bool
	}{
		{"by range", `Etag: "1"`, body, false, true},
		{"frozen", `Etag: "1"`, body, true, true},
		{"no validator", "X-None: 1", body, false, true},
		{"changed meanwhile", "X-None: 1", "!" + body[1:], false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			var lost atomic.Bool
			var ranges atomic.Int64
			w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
				if !lost.Load() {
					halting(body, nil, anHour, c.tag, lengthOf(body))(rw, r)
					return
				}
				ranges.Add(int64(len(r.Header["Range"])))
				serving(c.again, anHour, c.tag)(rw, r)
			})
			if c.freeze {
				w.config.Patience = 2 * time.Second
			}
			w.grow(2)
			w.makeHome(w.peers[1])
			start, rest := w.open(w.peers[0].mirror+"/a", len(body)/2)
			defer rest.Close()
			if lost.Store(true); c.freeze {
				w.peers[1].node.Freeze()
			} else {
				w.peers[1].Close()
			}
			end, err := io.ReadAll(rest)
			if whole := err == nil; whole != c.whole || whole && string(start)+string(end) != body {
				t.Errorf("got %d more bytes and %v", len(end), err)
			}
			if wanted := strings.HasPrefix(c.tag, "Etag"); wanted != (ranges.Load() == 1) {
				t.Errorf("%d range requests", ranges.Load())
			}
		})
	}
}

func TestACutOffDownloadIsNeverWhole(t *testing.T) {
	body := noise(50_000)
	for _, headers := range [][]string{{anHour}, {anHour, lengthOf(body)}, {"Cache-Control: no-store"}} {
		var mended atomic.Bool
		w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
			setHeaders(rw, headers...)
			if mended.Load() {
				_, _ = io.WriteString(rw, body)
				return
			}
			_, _ = io.WriteString(rw, body[:20_000])
			rw.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		w.makeHome(w.peers[1])
		if r := w.get(w.peers[0].mirror + "/a"); r.err == nil {
			t.Errorf("%v: %d bytes passed for the whole", headers, len(r.body))
		}
		mended.Store(true)
		for _, p := range w.peers {
			w.expect(w.get(p.mirror+"/a"), 200, body)
		}
	}
}

func TestVariantsAreFetchedOnceEach(t *testing.T) {
	g := make(gate)
	w := newWorld(t, 3, func(rw http.ResponseWriter, r *http.Request) {
		g.wait(r)
		serving(r.Header.Get("Accept"), anHour, "Vary: Accept")(rw, r)
	})
	go func() {
		eventually(t, "all wait", func() bool { return w.peers[0].Waiting()+w.peers[1].Waiting()+w.peers[2].Waiting() == 12 })
		close(g)
	}()
	inParallel(12, func(i int) {
		accept := fmt.Sprint("text/", i%2)
		w.expect(w.get(w.peers[i%3].mirror+"/a", "Accept: "+accept), 200, accept)
	})
	w.expectFetches(2)
}

func TestPurgeReachesEveryPeerOrSaysSo(t *testing.T) {
	w := newWorld(t, 3, serving("x", anHour))
	warm := func() {
		for _, p := range w.peers {
			w.expect(w.get(p.mirror+"/a"), 200, "x")
			w.expect(w.getVia(p, w.upstream+"/a"), 200, "x")
		}
	}
	warm()
	w.expectFetches(2) // the mirrors and the proxy keep apart
	for _, address := range []string{" " + strings.ToUpper(w.upstream) + "/a\r\n", w.peers[0].mirror + "/a"} {
		if got := must(w.peers[0].Purge(t.Context(), address)); got.Copies != 6 || got.Peers != 3 || len(got.Unreached) > 0 {
			t.Errorf("purging %q: %+v", address, got)
		}
		warm()
	}
	w.expectFetches(6)
	w.peers[2].node.Freeze()
	if got := must(w.peers[0].PurgeAll(t.Context())); got.Copies != 4 || fmt.Sprint(got.Unreached) != fmt.Sprint([]guid.ID{w.peers[2].node.ID()}) {
		t.Errorf("with a frozen peer: %+v", got)
	}
	if _, err := w.peers[0].Purge(t.Context(), "ftp://example.com/a"); err == nil {
		t.Error("a URL that is not the web's was taken")
	}
}

func TestAPurgeAlsoCatchesADownloadUnderWay(t *testing.T) {
	g := make(gate)
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) { g.wait(r); serving("x", anHour)(rw, r) })
	w.makeHome(w.peers[1])
	go func() {
		eventually(t, "the origin is asked", func() bool { return w.fetches.Load() == 1 })
		must(w.peers[0].PurgeAll(t.Context()))
		close(g)
	}()
	w.expect(w.get(w.peers[1].mirror+"/a"), 200, "x")
	w.expect(w.get(w.peers[1].mirror+"/a"), 200, "x")
	w.expectFetches(2)
}

func TestAWriteInvalidatesEveryPeersCopy(t *testing.T) {
	var version atomic.Int64
	w := newWorld(t, 4, func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			version.Add(1)
			return
		}
		serving(fmt.Sprint(version.Load()), anHour)(rw, r)
	})
	w.makeHome(w.peers[3])
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, "0")
	w.expect(roundTrip(w.client, newRequest(http.MethodPut, w.peers[1].mirror+"/a")), 200, "")
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, "1")
}
