package cache_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/cache/cachetest"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const smallFiles = 20

func smallFile(path string) string { return strings.Repeat("<"+path+">", 1500) }

// copied returns a stopped guest that has copied the small files from their home.
func copied(t *testing.T) (*world, *peer) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		serving(smallFile(r.URL.Path), anHour, `Etag: "1"`)(rw, r)
	})
	w.fetchSmall(w.peers[0])
	guest := w.add(ring.Guest, "")
	w.fetchSmall(guest)
	guest.Close()
	return w, guest
}

// fetchSmall checks all small files, and returns those that came from another peer.
func (w *world) fetchSmall(p *peer) (fromPeer []int) {
	results := make([]result, smallFiles)
	inParallel(smallFiles, func(i int) { results[i] = w.get(fmt.Sprint(p.mirror, "/", i)) })
	for i, r := range results {
		w.expect(r, 200, smallFile(fmt.Sprint("/", i)))
		if strings.Contains(r.header.Get("Cache-Status"), "detail=peer") {
			fromPeer = append(fromPeer, i)
		}
	}
	return fromPeer
}

// rewriteFiles lets f change the content of each file in a folder.
func rewriteFiles(dir string, f func(data []byte) []byte) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*"))) {
		must(0, os.WriteFile(path, f(must(os.ReadFile(path))), 0o600))
	}
}

func folderHolds(dir, text string) (found bool) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
	}
	return found
}

func TestSmallCopiesSurviveARestartAndDamage(t *testing.T) {
	replacing := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for name, c := range map[string]struct {
		harm        func([]byte) []byte
		least, most int
	}{
		"unharmed":       {bytes.Clone, 0, 0},
		"a body changed": {replacing("</7>", "</8>"), 1, 1},
		"heads changed":  {replacing("max-age=3600", "max-age=9999"), 1, smallFiles},
		"ends cut":       {func(data []byte) []byte { return data[:len(data)-1] }, 1, smallFiles},
		"zeroed":         {func(data []byte) []byte { return make([]byte, len(data)) }, smallFiles, smallFiles},
	} {
		t.Run(name, func(t *testing.T) {
			w, guest := copied(t)
			rewriteFiles(guest.dir, c.harm)
			w.start(guest)
			if again := w.fetchSmall(guest); len(again) < c.least || len(again) > c.most {
				t.Errorf("%v were copied again", again)
			}
			w.expectFetches(smallFiles)
		})
	}
}

func TestAPurgedCopyLeavesTheDiskAndOthersStay(t *testing.T) {
	w, guest := copied(t)
	w.start(guest)
	must(guest.Purge(t.Context(), w.upstream+"/7"))
	guest.Close()
	if folderHolds(guest.dir, "</7>") {
		t.Error("its bytes are still there")
	}
	w.start(guest)
	if held := guest.Stats().Objects; held != smallFiles-1 {
		t.Errorf("%d objects are left", held)
	}
	w.fetchSmall(guest)
	w.expectFetches(smallFiles + 1)
	must(guest.PurgeAll(t.Context()))
	eventually(t, "the folder is empty", func() bool { return folderSize(guest.dir) == 0 })
}

func TestAValidatedCopyKeepsItsNewHeadersOverARestart(t *testing.T) {
	for _, length := range []int{10, 10_000} {
		var note atomic.Value
		note.Store("old")
		w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
			serving("body", anHour, `Etag: "1"`, fmt.Sprint("X-Note: ", note.Load()))(rw, r)
		})
		guest := w.add(ring.Guest, "")
		w.get(w.peers[0].mirror + "/a")
		w.get(guest.mirror + "/a")
		eventually(t, "the copy is written", func() bool { return folderHolds(guest.dir, "X-Note") })
		note.Store(strings.Repeat("n", length))
		w.get(guest.mirror+"/a", "Cache-Control: no-cache")
		guest.Close()
		w.start(guest)
		r := w.get(guest.mirror + "/a")
		w.expect(r, 200, "body")
		w.expectHeader(r, "X-Note", "nnnnnnnnnn")
		w.expectFetches(2)
	}
}

func TestAHoleInALargeCopyCutsNoClientOffAfterARestart(t *testing.T) {
	body := noise(3 << 20)
	w := newWorld(t, 1, serving(body, anHour))
	guest := w.add(ring.Guest, "")
	w.expect(w.get(guest.mirror+"/a"), 200, body)
	guest.Close()
	rewriteFiles(guest.dir, func(data []byte) []byte {
		if len(data) == len(body) {
			clear(data[2<<20:][:4096])
		}
		return data
	})
	w.start(guest)
	w.expect(w.get(guest.mirror+"/a"), 200, body)
	w.expectFetches(1)
}

func TestAGuestThatGuessesWrongStillReachesTheHome(t *testing.T) {
	w := newWorld(t, 2, serving("body", anHour))
	guest := w.add(ring.Guest, "")
	w.makeHome(w.peers[0])
	guest.node.Mislead(w.peers[1].node.ID())
	w.expect(w.get(guest.mirror+"/a"), 200, "body")
	if home, other := w.peers[0].Stats().Objects, w.peers[1].Stats().Objects; home != 1 || other != 0 {
		t.Errorf("the home holds %d objects, and the other member %d", home, other)
	}
}

// countingPeer counts the streams that it opens for questions.
type countingPeer struct {
	*cachetest.Peer
	streams atomic.Int64
}

func (p *countingPeer) OpenStream(ctx context.Context, to guid.ID, protocol string) (ring.Stream, error) {
	if protocol != "cache/follow" {
		p.streams.Add(1)
	}
	return p.Peer.OpenStream(ctx, to, protocol)
}

func TestQuestionsShareAStreamAndOutliveItsEnd(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) { serving(smallFile(r.URL.Path), anHour)(rw, r) })
	home, guest := w.peers[0], &peer{dir: t.TempDir()}
	node := &countingPeer{Peer: w.ring.Join(guid.ID{Lo: 1}, ring.Guest)}
	w.startOn(guest, node)
	w.fetchSmall(home)
	for i := range smallFiles {
		if i == smallFiles/2 {
			home.Close()
			w.start(home)
		}
		w.expect(w.get(fmt.Sprint(guest.mirror, "/", i)), 200, smallFile(fmt.Sprint("/", i)))
	}
	w.expectFetches(smallFiles)
	if n := node.streams.Load(); n >= smallFiles/2 {
		t.Errorf("%d streams for %d files", n, smallFiles)
	}
}
