package cache_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func listed(p *peer, prefix string) (files []cache.File) {
	for f, err := range p.List(context.Background(), prefix) {
		files = append(files, must(f, err))
	}
	return files
}

func TestTheLogSaysWhyARequestWasNotSharedAndShowsNoSecret(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		serving("x", "Cache-Control: "+cmp.Or(r.FormValue("control"), "max-age=60"))(rw, r)
	})
	guest := w.guest(ring.CacheOnly)
	next, stop := iter.Pull(guest.Log(t.Context(), true))
	defer stop()
	for _, c := range []struct{ path, header, outcome, why string }{
		{"/a?plain=hunter2", "Accept: a", "miss", ""},
		{"/a?plain=hunter2", "Accept: a", "hit", ""},
		{"/t/hunter2-0123456789abcdef/b", "Accept: a", "miss", ""},
		{"/c?token=hunter2", "Accept: a", "bypass", "query holds a secret"},
		{"/d", "X-Api-Key: hunter2", "bypass", "header X-Api-Key"},
		{"/e?control=private", "Accept: a", "miss", "says private"},
		{"/f", "X-Odd: hunter2", "miss", "unusual header X-Odd"},
		{"/../?hunter2", "Accept: a", "error", "leads out"},
	} {
		w.get(guest.mirror+c.path, c.header)
		e, _ := next()
		if e.Outcome != c.outcome || !strings.Contains(e.Why, c.why) || c.why == "" && e.Why != "" || strings.Contains(fmt.Sprint(e), "hunter2") {
			t.Errorf("%s: %+v", c.path, e)
		}
	}
	home := w.peers[0]
	if shown := fmt.Sprint(listed(home, ""), slices.Collect(home.Log(t.Context(), false))); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "guest ") {
		t.Errorf("the home shows %s", shown)
	}
	if listed(home, w.upstream+"/a?plain=h") != nil {
		t.Error("a prefix can probe for a secret")
	}
	if got := must(home.Purge(t.Context(), listed(home, w.upstream+"/a")[0].URL)); got.Copies != 2 {
		t.Errorf("purging a URL as it is listed: %+v", got)
	}
}

func TestEachMirrorHasItsFigures(t *testing.T) {
	w := newWorld(t, 2, serving("hello", anHour))
	w.addMirror(cache.Mirror{Name: "m"})
	w.get(w.peers[0].mirrors + "/m/a")
	w.get(w.guest(ring.CacheOnly).mirrors + "/m/a")
	w.getVia(w.peers[1], w.upstream+"/a")
	want := map[string]cache.MirrorStats{"m": {Hits: 1, Misses: 1, ServedBytes: 10, SavedBytes: 5}, "proxy": {Misses: 1, ServedBytes: 5}}
	eventually(t, "each is counted", func() bool { return maps.Equal(must(w.peers[0].RingStats(t.Context())).Mirrors, want) })
}

func TestPurgeTakesAnySpellingAndReachesGuests(t *testing.T) {
	w := newWorld(t, 2, serving("x", anHour))
	w.addMirror(cache.Mirror{Name: "m"})
	guest, p := w.guest(ring.CacheOnly), w.peers[0]
	host := strings.TrimPrefix(w.upstream, "http://")
	w.get(guest.mirrors + "/m/other")
	for _, text := range []string{
		w.upstream + "/@a%2fb", "<HTTPS://me:word@" + host + "/@a/b#top>", host + "/@a%2Fb", "m/@a/b", "/m/@a/b", p.mirrors + "/m/@a/b", "m/@*",
	} {
		w.expectHeader(w.get(guest.mirrors+"/m/@a%2fb"), "Cache-Status", "uri-miss")
		if got := must(p.Purge(t.Context(), text)); got.Copies != 2 || got.Guests != 1 {
			t.Errorf("%s: %+v", text, got)
		}
	}
	for _, want := range []int{2, 0} {
		if got := must(p.PurgePrefix(t.Context(), "m")); got.Copies != want {
			t.Errorf("the rest of the mirror: %+v", got)
		}
	}
}

func TestAListLongerThanAPageIsWhole(t *testing.T) {
	w := newWorld(t, 3, serving("x", anHour))
	long := strings.Repeat("x", 40_000)
	for i := range 60 {
		if got := must(w.peers[0].Fetch(t.Context(), fmt.Sprintf("%s/%02d/%s", w.upstream, i, long))); got.Downloaded != 1 {
			t.Fatalf("fetched %d", got.Downloaded)
		}
	}
	files := listed(w.peers[1], strings.TrimPrefix(w.upstream, "http://")[:5])
	for i, f := range files {
		if !strings.HasPrefix(f.URL, fmt.Sprintf("%s/%02d/", w.upstream, i)) {
			t.Fatalf("file %d is %.40s", i, f.URL)
		}
	}
	if len(files) != 60 {
		t.Errorf("listed %d files", len(files))
	}
	for _, err := range w.guest(ring.CacheOnly).List(t.Context(), "") {
		if !errors.Is(err, kv.ErrDenied) {
			t.Fatalf("a cache-only guest's list: %v", err)
		}
	}
}
