package cache_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/cache"
)

func TestValidationMovesNoBody(t *testing.T) {
	body := noise(10_000)
	w := newWorld(t, 2, serving(body, "Cache-Control: no-cache", `Etag: "1"`))
	w.makeHome(w.peers[1])
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, body)
	carried := w.tap()
	r := w.get(w.peers[0].mirror + "/a")
	w.expect(r, 200, body)
	w.expectHeader(r, "Cache-Status", "fwd=stale; fwd-status=304")
	w.expect(w.get(w.peers[0].mirror+"/a", `If-None-Match: W/"1"`), 304, "")
	w.expectFetches(3)
	if w.peers[1].Stats().OriginBytes != int64(len(body)) || carried(body[:100]) || w.peers[0].Stats().Revalidated != 2 {
		t.Errorf("the body moved again: %+v", w.peers[1].Stats())
	}
}

func TestAStaleCopyStandsInForAFailingOrigin(t *testing.T) {
	for control, want := range map[string][2]int{ // by mirror and by proxy
		"max-age=3600":                     {200, 200},
		"max-age=3600, stale-if-error=600": {200, 200},
		"max-age=3600, stale-if-error=10":  {503, 503},
		"max-age=3600, must-revalidate":    {503, 503},
		"max-age=3600, no-cache":           {503, 503},
		"s-maxage=3600":                    {503, 503},
	} {
		t.Run(control, func(t *testing.T) {
			var down atomic.Bool
			w := newWorld(t, 3, func(rw http.ResponseWriter, r *http.Request) {
				if down.Load() {
					setHeaders(rw, anHour)
					rw.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				serving("old", "Cache-Control: "+control, expired, `Etag: "1"`)(rw, r)
			})
			w.makeHome(w.peers[2])
			w.get(w.peers[0].mirror + "/a")
			w.getVia(w.peers[0], w.upstream+"/a")
			down.Store(true)
			for _, p := range w.peers {
				for i, r := range []result{w.get(p.mirror + "/a"), w.getVia(p, w.upstream+"/a")} {
					if w.expectStatus(r, want[i]); want[i] == 200 {
						w.expect(r, 200, "old")
						w.expectHeader(r, "Cache-Status", "fwd-status=503; ttl=-1")
						w.expectHeader(r, "Cache-Status", "detail=stale")
					}
				}
			}
			w.origin.Close()
			w.expectStatus(w.get(w.peers[1].mirror+"/a"), map[int]int{200: 200, 503: 502}[want[0]])
		})
	}
}

func TestStaleWhileRevalidate(t *testing.T) {
	var version atomic.Int64
	g := make(gate)
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		if version.Add(1) == 1 {
			serving("old", anHour+", stale-while-revalidate=600", expired)(rw, r)
			return
		}
		g.wait(r)
		halting("new!", g, anHour)(rw, r)
	})
	w.makeHome(w.peers[1])
	for range 3 {
		w.expect(w.get(w.peers[0].mirror+"/a"), 200, "old")
	}
	close(g)
	eventually(t, "the copy is renewed", func() bool { return w.get(w.peers[0].mirror+"/a").body == "new!" })
	w.expectFetches(2)
}

func TestDirectives(t *testing.T) {
	for _, c := range []struct {
		response []string
		request  string
		fetches  [2]int64 // by mirror and by proxy
	}{
		{[]string{anHour}, "Cache-Control: no-cache", [2]int64{2, 2}},
		{[]string{anHour}, "Pragma: no-cache", [2]int64{2, 2}},
		{[]string{anHour}, "Cache-Control: max-age=0", [2]int64{2, 2}},
		{[]string{anHour}, "Cache-Control: min-fresh=4000", [2]int64{2, 2}},
		{[]string{anHour}, "Cache-Control: only-if-cached", [2]int64{1, 1}},
		{[]string{anHour + ", immutable"}, "Cache-Control: max-age=0", [2]int64{1, 1}},
		{[]string{anHour, expired, `Etag: "1"`}, "Cache-Control: max-stale=600", [2]int64{1, 1}},
		{[]string{anHour, expired, `Etag: "1"`}, "Cache-Control: max-stale=5", [2]int64{2, 2}},
		{[]string{"Cache-Control: no-store", "Cdn-Cache-Control: max-age=60"}, "A: b", [2]int64{1, 2}},
		{[]string{anHour, "Cdn-Cache-Control: private"}, "A: b", [2]int64{2, 1}},
		{[]string{anHour, "Cdn-Cache-Control: &&"}, "A: b", [2]int64{1, 1}},
		{[]string{anHour, "Content-Encoding: br"}, "Accept-Encoding: identity", [2]int64{2, 2}},
		{nil, "A: b", [2]int64{2, 2}},
	} {
		t.Run(fmt.Sprint(c.response, c.request), func(t *testing.T) {
			w := newWorld(t, 2, serving("x", c.response...))
			w.makeHome(w.peers[1])
			w.get(w.peers[0].mirror + "/a")
			w.expect(w.get(w.peers[0].mirror+"/a", c.request), 200, "x")
			w.expectFetches(c.fetches[0])
			w.getVia(w.peers[0], w.upstream+"/a")
			w.expect(w.getVia(w.peers[0], w.upstream+"/a", c.request), 200, "x")
			w.expectFetches(c.fetches[0] + c.fetches[1])
		})
	}
}

func TestOnlyIfCachedAndHeadStartNoDownload(t *testing.T) {
	w := newWorld(t, 2, serving("hello", anHour))
	w.makeHome(w.peers[1])
	address := w.peers[0].mirror + "/a"
	w.expectStatus(w.get(address, "Cache-Control: only-if-cached"), 504)
	w.expectHeader(roundTrip(w.client, newRequest(http.MethodHead, address)), "Content-Length", "5")
	if n := w.peers[0].Stats().OriginBytes + w.peers[1].Stats().OriginBytes; n != 0 {
		t.Errorf("%d bytes were fetched", n)
	}
	w.get(address)
	w.expectHeader(roundTrip(w.client, newRequest(http.MethodHead, address)), "Content-Length", "5")
	w.expectFetches(2)
}

func TestRanges(t *testing.T) {
	body := noise(2 << 20)
	w := newWorld(t, 2, serving(body, anHour, `Etag: "1"`))
	w.makeHome(w.peers[1])
	address := w.peers[0].mirror + "/a"
	r := w.get(address, "Range: bytes=1000000-1000009") // cold
	w.expect(r, 206, body[1000000:1000010])
	w.expectHeader(r, "Content-Range", "bytes 1000000-1000009/2097152")
	w.expect(w.get(address, "Range: bytes=-7"), 206, body[len(body)-7:])
	w.expect(w.get(address, "Range: bytes=0-1", `If-Range: "1"`), 206, body[:2])
	w.expect(w.get(address, "Range: bytes=0-1", `If-Range: "0"`), 200, body)
	w.expectStatus(w.get(address, "Range: bytes=9999999-"), 416)
	w.expectFetches(1)
}

func TestARangeFarAheadOfTheDownloadDoesNotWaitForIt(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		if r.Header["Range"] == nil {
			halting("start", nil, anHour, "Content-Length: 100000000")(rw, r)
			return
		}
		setHeaders(rw, "Content-Range: bytes 99999997-99999999/100000000")
		rw.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(rw, "end")
	})
	w.expect(w.get(w.peers[0].mirror+"/a", "Range: bytes=-3"), 206, "end")
}

func TestAMirrorKeepsARedirectsResultUnderTheFirstURL(t *testing.T) {
	var lapsed atomic.Bool
	w := newWorld(t, 3, func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/file":
			setHeaders(rw, anHour)
			http.Redirect(rw, r, "/signed?sig=1", http.StatusFound)
		case lapsed.Load():
			rw.WriteHeader(http.StatusForbidden)
		default:
			serving("content", anHour)(rw, r)
		}
	})
	w.expect(w.get(w.peers[0].mirror+"/file"), 200, "content")
	lapsed.Store(true)
	w.expect(w.get(w.peers[1].mirror+"/file"), 200, "content")
	w.expectFetches(2)
	w.expectStatus(w.getVia(w.peers[0], w.upstream+"/file"), 302) // the proxy leaves it to the client
}

func TestLatestIsNotPinnedToAnImmutableVersion(t *testing.T) {
	var version atomic.Int64
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/latest" {
			setHeaders(rw, "Cache-Control: no-cache")
			http.Redirect(rw, r, fmt.Sprint("/v", version.Add(1)), http.StatusFound)
			return
		}
		serving(r.URL.Path, anHour+", immutable", `Etag: "the same for all"`)(rw, r)
	})
	w.expect(w.get(w.peers[0].mirror+"/latest"), 200, "/v1")
	w.expect(w.get(w.peers[0].mirror+"/latest"), 200, "/v2")
}

func TestHTTPAndHTTPSOrigins(t *testing.T) {
	secure := httptest.NewUnstartedServer(serving("secure", anHour))
	secure.EnableHTTP2 = true
	secure.StartTLS()
	defer secure.Close()
	w := newWorld(t, 0, serving("plain", anHour))
	w.config.TLS, w.upstream = secure.Client().Transport.(*http.Transport).TLSClientConfig, secure.URL
	w.grow(2)
	w.expect(w.getVia(w.peers[0], w.origin.URL), 200, "plain")
	w.expect(w.getVia(w.peers[0], secure.URL), 200, "secure")
	w.expect(w.get(w.peers[0].mirror), 200, "secure")
	w.expect(roundTrip(w.client, newRequest(http.MethodPost, w.peers[0].mirror+"/form")), 200, "secure")
	w.expectHeader(w.get(w.peers[1].mirror), "Cache-Status", "hit")
}

func TestAWriteNeverMeetsAConnectionThatIsClosing(t *testing.T) {
	var used sync.Map
	w := newWorld(t, 1, func(_ http.ResponseWriter, r *http.Request) {
		if _, reused := used.LoadOrStore(r.RemoteAddr, true); reused {
			panic(http.ErrAbortHandler)
		}
	})
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodGet} {
		w.expect(roundTrip(w.client, newRequest(method, w.peers[0].mirror+"/a")), 200, "")
	}
}

func TestALoopIsDetectedButAChainWorks(t *testing.T) {
	w := newWorld(t, 2, serving("x", anHour))
	loop, chain := listen(), listen()
	w.peers[0].ServeMirror(loop, must(cache.ParseUpstream("http://"+loop.Addr().String())))
	w.peers[0].ServeMirror(chain, must(cache.ParseUpstream(w.peers[0].mirror)))
	for _, home := range w.peers {
		w.makeHome(home)
		w.expectStatus(w.get("http://"+loop.Addr().String()+"/a"), 508)
		w.expect(w.get("http://"+chain.Addr().String()+"/a"), 200, "x")
	}
}

func TestMisuseGetsAnExplanation(t *testing.T) {
	w := newWorld(t, 1, serving("x"))
	p := w.peers[0]
	for hint, r := range map[string]result{
		"is a proxy":  w.get(p.proxy + "/a"),
		"not a proxy": w.getVia(&peer{proxy: p.mirror}, w.upstream+"/a"),
		"leads out":   w.get(p.mirror + "/a/%2e%2e/%2e%2e/etc"),
	} {
		if r.status != 400 || !strings.Contains(r.body, hint) {
			t.Errorf("got %d %q, want %q in it", r.status, r.body, hint)
		}
	}
	w.expectFetches(0)
	for text, want := range map[string]string{
		` "HTTPS://Example.com:443/a/" `: "https://example.com/a", "http://example.com/": "http://example.com",
		"example.com": "", "ftp://example.com": "", "https://me:secret@example.com": "", "http://example.com/?a": "",
	} {
		if u, err := cache.ParseUpstream(text); err == nil && u.String() != want || err != nil && (want != "" || strings.Contains(err.Error(), "secret")) {
			t.Errorf("ParseUpstream(%q) = %v, %v", text, u, err)
		}
	}
}

func TestPackageMetadataLeadsToTheMirror(t *testing.T) {
	const metadata = `{"dist": {"tarball": "%s/left-pad/-/left-pad-1.0.0.tgz"}, "homepage": "%s/x"}`
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		setHeaders(rw, anHour, "Content-Type: application/json", "Vary: Accept-Encoding")
		var out io.Writer = rw
		if r.Header.Get("Accept-Encoding") == "gzip" {
			setHeaders(rw, "Content-Encoding: gzip")
			zipped := gzip.NewWriter(rw)
			defer zipped.Close()
			out = zipped
		}
		fmt.Fprintf(out, metadata, "http://"+r.Host, "http://"+r.Host)
	})
	for _, p := range w.peers {
		want := fmt.Sprintf(metadata, p.mirror, w.upstream)
		w.expect(w.get(p.mirror+"/left-pad"), 200, want)
		w.expect(w.get(p.mirror+"/npm/all/left-pad", "User-Agent: pnpm/9", "Accept-Encoding: br, gzip"), 200, want)
		w.expect(w.get(p.mirror+"/signed.json"), 200, fmt.Sprintf(metadata, w.upstream, w.upstream))
	}
	w.expectFetches(3)
}
