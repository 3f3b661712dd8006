package cache_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

// What worked yesterday works with the line down.

func TestTheLastAnswerStandsIn(t *testing.T) {
	for name, last := range map[string]http.HandlerFunc{
		"no validator": serving("x"), "404": answering(404), "410": answering(410), "validated": serving("x", `Etag: "1"`),
	} {
		t.Run(name, func(t *testing.T) {
			w, origin := changingWorld(t, 3, last)
			want := w.get(w.peers[0].mirror + "/a")
			for _, status := range []int{522, 403, 429, 401, 503} {
				origin.to(answering(status, anHour))
				guest := w.guest(ring.CacheOnly)
				if status == 403 || status == 401 {
					w.expectStatus(w.get(guest.mirror+"/a"), status)
					continue
				}
				w.expectStatus(w.head(guest.mirror+"/a"), want.status)
				w.expect(w.get(guest.mirror+"/a"), want.status, want.body)
			}
			w.origin.Close()
			w.expect(w.getVia(w.guest(ring.CacheOnly), w.upstream+"/a"), want.status, want.body)
		})
	}
}

func TestADownloadThatBreaksOffCostsNoGoodCopy(t *testing.T) {
	w, origin := changingWorld(t, 2, serving("good"))
	w.get(w.peers[0].mirror + "/a")
	origin.to(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, "ba")
		rw.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	w.get(w.peers[0].mirror + "/a")
	origin.to(answering(503))
	w.expect(w.get(w.peers[1].mirror+"/a"), 200, "good")
}

func TestAHeadAsksTheRingAndMovesNoBody(t *testing.T) {
	w := newWorld(t, 2, serving("the body", anHour))
	w.makeHome(w.peers[0])
	w.get(w.peers[0].mirror + "/a")
	carried := w.tap()
	w.expectHeader(w.head(w.peers[1].mirror+"/a"), "Content-Length", "8")
	w.expectFetches(1)
	if carried("the body") {
		t.Error("the body travelled")
	}
}

func TestOnlyTheOperatorOverridesMustRevalidate(t *testing.T) {
	for _, control := range []string{"must-revalidate", "proxy-revalidate", "no-cache"} {
		w, origin := changingWorld(t, 2, serving("x", "Cache-Control: max-age=0, "+control))
		w.addMirror(cache.Mirror{Name: "strict"})
		w.addMirror(cache.Mirror{Name: "lax", AlwaysStandIn: true})
		w.get(w.peers[0].mirrors + "/strict/a")
		for _, status := range []int{503, 403} {
			origin.to(answering(status))
			guest := w.guest(ring.CacheOnly)
			w.expectStatus(w.get(guest.mirrors+"/strict/a"), status)
			w.expect(w.get(guest.mirrors+"/lax/a"), 200, "x")
		}
	}
}

func TestASilentOriginIsRememberedUntilItAnswers(t *testing.T) {
	t.Parallel()
	w, origin := changingWorld(t, 0, serving("old"))
	w.config.OriginPatience = time.Second
	said := w.keepDiary()
	w.grow(1)
	p := w.peers[0]
	w.get(p.mirror + "/a")
	var gets atomic.Int64
	origin.to(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			gets.Add(1)
		}
		<-r.Context().Done()
	})
	w.expect(w.get(p.mirror+"/a"), 200, "old")
	w.expectStatus(w.get(p.mirror+"/first"), 504)
	waited := gets.Load()
	for i := range 20 {
		w.expect(w.get(p.mirror+"/a"), 200, "old")
		w.expectStatus(w.get(fmt.Sprint(p.mirror, "/", i)), 504)
	}
	if gets.Load() != waited || said.count("an origin fails") != 1 {
		t.Errorf("%d more requests waited for the origin, with %d warnings", gets.Load()-waited, said.count("an origin fails"))
	}
	origin.to(serving("new"))
	eventually(t, "the origin is asked again", func() bool { return w.get(p.mirror+"/a").body == "new" })
	w.expect(w.get(p.mirror+"/b"), 200, "new")
}

func TestOneSlowURLIsNotASilentOrigin(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(3500 * time.Millisecond) // longer than a silent origin gets
		}
		serving("x")(rw, r)
	})
	w.config.OriginPatience = time.Second
	w.grow(1)
	w.expect(w.get(w.peers[0].mirror+"/slow"), 200, "x")
}

func TestAMemberThatLeavesHandsItsFilesOver(t *testing.T) {
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) { serving(r.URL.Path, anHour)(rw, r) })
	local := testnet.ForTest(t, 4, dht.Config{})
	must(local.Add(t.Context(), dht.CacheOnly))
	for _, node := range local.Nodes() {
		w.onNode(node)
	}
	fetchAll := func(p *peer) {
		for i := range 30 {
			w.expect(w.get(fmt.Sprint(p.mirror, "/", i)), 200, fmt.Sprint("/", i))
		}
	}
	fetchAll(w.peers[4])
	fullest := 0
	for i, p := range w.peers[:4] {
		if p.Stats().Objects > w.peers[fullest].Stats().Objects {
			fullest = i
		}
	}
	must(0, local.Nodes()[fullest].Leave(t.Context()))
	w.peers[fullest].Close()
	fetchAll(w.peers[(fullest+1)%4])
	w.expectFetches(30)
}

func TestAPinnedFileSurvivesEvictionRestartsAndAnyOneMember(t *testing.T) {
	body := noise(8000)
	for lost := range 3 {
		w, origin := changingWorld(t, 0, serving(body, `Etag: "1"`))
		w.config.Size = 100_000
		w.grow(3)
		must(w.peers[0].Pin(t.Context(), w.upstream+"/one", false))
		must(w.peers[0].Pin(t.Context(), w.upstream+"/dir/*", false))
		w.get(w.guest(ring.CacheOnly).mirror + "/dir/later")
		eventually(t, "each has two copies", func() bool {
			files := listed(w.peers[0], "")
			return len(files) == 2 && files[0].Copies >= 2 && files[1].Copies >= 2
		})
		for _, p := range w.peers[:3] {
			p.Close()
			w.start(p)
		}
		for i := range 60 {
			w.get(fmt.Sprint(w.peers[i%3].mirror, "/", i))
		}
		origin.to(answering(404))
		w.get(w.peers[0].mirror + "/one")
		origin.to(answering(503))
		w.peers[lost].Close()
		w.peers[lost].node.Leave()
		guest := w.guest(ring.CacheOnly)
		w.expect(w.get(guest.mirror+"/one"), 200, body)
		w.expect(w.get(guest.mirror+"/dir/later"), 200, body)
		w.expectStatus(w.get(guest.mirror+"/0"), 503)
	}
}

func TestFilesOfTheLastFormatAreSweptAway(t *testing.T) {
	w := newWorld(t, 1, serving("x", anHour))
	p := w.peers[0]
	w.get(p.mirror + "/a")
	p.Close()
	for _, path := range must(filepath.Glob(filepath.Join(p.dir, "*.head"))) {
		head := must(os.ReadFile(path))
		head[4] -= head[4] / 3 // from 3 to 2, in either coding of numbers
		binary.BigEndian.PutUint32(head, crc32.Checksum(head[4:], crc32.MakeTable(crc32.Castagnoli)))
		must(0, os.WriteFile(path, head, 0o600))
	}
	w.start(p)
	if size := folderSize(p.dir); size != 0 {
		t.Errorf("%d bytes are left", size)
	}
	w.expect(w.get(p.mirror+"/a"), 200, "x")
}

func TestAGatewayErasesNoIndex(t *testing.T) {
	for _, gateway := range []http.HandlerFunc{serving("<html>"), answering(302, "Location: /terms")} {
		w, origin := changingWorld(t, 2, serving("index"))
		for _, next := range []http.HandlerFunc{gateway, answering(503)} {
			w.getVia(w.peers[0], w.upstream+"/InRelease")
			origin.to(next)
		}
		w.expect(w.getVia(w.peers[1], w.upstream+"/InRelease"), 200, "index")
	}
}
