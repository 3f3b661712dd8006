package cache_test

import (
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/ring"
)

// A client ends with what it would have got directly.

const longAgo = "Last-Modified: Wed, 01 Jan 2020 00:00:00 GMT"

func TestNoGuessHidesAPublish(t *testing.T) {
	for _, c := range []struct{ path, agent, validator string }{
		{"/Release.gpg", "curl", longAgo}, {"/tool_all.deb", "curl", longAgo}, {"/a.whl", "curl", longAgo}, {"/a.conda", "curl", longAgo},
		{"/noarch/repodata.json", "curl", longAgo}, {"/Translation-en", "Debian APT-HTTP/1.3", longAgo}, {"/any", "curl", `Etag: "1"`},
	} {
		for _, first := range []int{200, 404, 301} {
			w, origin := changingWorld(t, 2, answering(first, longAgo, c.validator))
			w.get(w.peers[0].mirror+c.path, "User-Agent: "+c.agent)
			w.getVia(w.peers[0], w.upstream+c.path, "User-Agent: "+c.agent)
			origin.to(serving("new"))
			w.expect(w.get(w.peers[1].mirror+c.path, "User-Agent: "+c.agent), 200, "new")
			w.expect(w.getVia(w.peers[1], w.upstream+c.path, "User-Agent: "+c.agent), 200, "new")
		}
	}
}

func TestAChangeWithinTheSecondOfTheDownloadIsSeen(t *testing.T) {
	now := time.Now()
	file := func(body string) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			http.ServeContent(rw, r, "", now, strings.NewReader(body))
		}
	}
	w, origin := changingWorld(t, 1, file("old"))
	w.get(w.peers[0].mirror + "/a")
	origin.to(file("new"))
	w.expect(w.get(w.peers[0].mirror+"/a"), 200, "new")
}

func TestAPromisedFileIsAskedForOnce(t *testing.T) {
	for _, path := range []string{
		"/a/-/a-1.0.0.tgz", "/@b/a/-/@b/a-1.0.0.tgz", "/m/@v/v1.0.0.zip", "/crates/a/a-1.0.0.crate", "/by-hash/SHA256/" + digestOf("x")[7:],
	} {
		w := newWorld(t, 2, serving("x", "Vary: Accept-Encoding, Accept"))
		w.expect(w.get(w.peers[0].mirror+path, "Accept-Encoding: gzip", "Authorization: Bearer mine"), 200, "x")
		w.expect(w.get(w.peers[1].mirror+path, "Accept-Encoding: identity", "Accept: */*"), 200, "x")
		w.expect(w.get(w.guest(ring.CacheOnly).mirror+path, "Authorization: Bearer yours", "Cargo-Protocol: version=1"), 200, "x")
		w.expectFetches(1)
	}
}

func TestAGatewaysPageIsNeverKeptAsAPackage(t *testing.T) {
	page := serving("<html>", "Content-Type: text/html", anHour)
	for _, path := range []string{"/a/-/a-1.0.0.tgz", "/a.deb"} {
		w, origin := changingWorld(t, 2, page)
		w.expect(w.get(w.peers[0].mirror+path), 200, "<html>")
		origin.to(serving("package"))
		w.expect(w.get(w.peers[1].mirror+path), 200, "package")
		origin.to(page)
		w.expect(w.get(w.guest(ring.CacheOnly).mirror+path), 200, "package")
	}
}

// redirecting sends /a where to says, and serves other URLs with themselves.
func redirecting(to func(*http.Request) string, redirect []string, target ...string) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/a" && r.URL.Path != "/a.zip" {
			serving(r.URL.Path+r.FormValue("id"), target...)(rw, r)
			return
		}
		setHeaders(rw, redirect...)
		http.Redirect(rw, r, to(r), http.StatusFound)
	}
}

func TestARedirectThatMayNotBeStoredIsAskedForEachTime(t *testing.T) {
	for _, control := range []string{"Cache-Control: no-store", "Cache-Control: no-cache", "A: b"} {
		var version, signatures atomic.Int64
		w := newWorld(t, 2, redirecting(func(*http.Request) string {
			return fmt.Sprintf("/file?id=%d&X-Amz-Date=%d&X-Amz-Signature=%[2]d", version.Load(), signatures.Add(1))
		}, []string{control}, anHour+", immutable", `Etag: "the same for all"`))
		for i := range 4 {
			version.Store(int64(i / 2))
			r := w.get(w.peers[i%2].mirror + "/a")
			w.expect(r, 200, fmt.Sprint("/file", i/2))
			w.expectHeader(r, "Cache-Control", "no-cache")
		}
		w.expectFetches(4 + 2)
	}
}

func TestClientsThatWaitTogetherDoNotShareANoStoreRedirect(t *testing.T) {
	var tickets atomic.Int64
	g := make(gate)
	w := newWorld(t, 2, redirecting(func(r *http.Request) string {
		g.wait(r)
		return fmt.Sprint("/file?sig=1&id=", tickets.Add(1))
	}, []string{"Cache-Control: no-store"}, anHour))
	go func() {
		eventually(t, "all wait", func() bool { return w.peers[0].Waiting()+w.peers[1].Waiting() == 6 })
		close(g)
	}()
	var seen sync.Map
	inParallel(6, func(i int) {
		if _, twice := seen.LoadOrStore(w.get(w.peers[i%2].mirror+"/a").body, true); twice {
			t.Error("two clients got one's file")
		}
	})
}

func TestNoTenantGetsAnothersFileWhileTheOriginFails(t *testing.T) {
	tenant := func(r *http.Request) string { return "/" + r.Header.Get("X-Tenant") + "?sig=1" }
	for _, first := range []http.HandlerFunc{
		redirecting(tenant, []string{"Cache-Control: no-store"}, anHour),
		func(rw http.ResponseWriter, r *http.Request) { serving("/"+r.Header.Get("X-Tenant"))(rw, r) },
	} {
		w, origin := changingWorld(t, 2, first)
		w.get(w.peers[0].mirror+"/a.zip", "X-Tenant: one")
		origin.to(answering(503))
		w.expect(w.get(w.peers[1].mirror+"/a.zip", "X-Tenant: one"), 200, "/one")
		w.expectStatus(w.get(w.peers[1].mirror+"/a.zip", "X-Tenant: two"), 503)
		w.expectStatus(w.getVia(w.peers[1], w.upstream+"/a.zip"), 503)
	}
}

func TestAFollowedRedirectKeepsItsMeaning(t *testing.T) {
	to := func(*http.Request) string { return "/v2/file" }
	w, origin := changingWorld(t, 1, redirecting(to, []string{"Cache-Control: max-age=60", "X-Repo-Commit: abc", "Set-Cookie: a=b"}, anHour+", immutable"))
	w.addMirror(cache.Mirror{Name: "m"})
	r := w.get(w.peers[0].mirrors + "/m/a")
	w.expectHeader(r, "X-Repo-Commit", "abc")
	w.expectHeader(r, "Set-Cookie", "a=b")
	if control := r.header.Get("Cache-Control"); control != "max-age=60" && control != "max-age=59" {
		t.Errorf("the client may keep it for %s", control)
	}

	// A page's relative links depend on its URL.
	origin.to(redirecting(to, nil, "Content-Type: text/html"))
	for range 2 {
		r = w.get(w.peers[0].mirrors + "/m/a?page")
		w.expectStatus(r, 302)
		w.expectHeader(r, "Location", w.peers[0].mirrors+"/m/v2/file")
		origin.to(answering(503))
	}
}

func TestInterimResponsesReachTheirClientAndAreNotStored(t *testing.T) {
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		answering(http.StatusEarlyHints, "X-Hint: 1")(rw, r)
		rw.Header().Del("X-Hint")
		serving("x", anHour)(rw, r)
	})
	w.makeHome(w.peers[1])
	for _, want := range []string{"103 1", ""} {
		got := ""
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			got = fmt.Sprint(status, " ", h.Get("X-Hint"))
			return nil
		}})
		r := roundTrip(w.client, newRequest(http.MethodGet, w.peers[0].mirror+"/a").WithContext(ctx))
		if got != want || r.body != "x" || r.header["X-Hint"] != nil {
			t.Errorf("got %q and then %v, want %q first", got, r, want)
		}
	}
}

func TestToolsThatAskDifferentlyShareOneDownload(t *testing.T) {
	w := newWorld(t, 2, serving("x", `Etag: "1"`, "Vary: Accept-Encoding"))
	w.get(w.peers[0].mirror+"/@a%2fb", "Accept-Encoding: gzip,deflate")
	w.expectHeader(w.get(w.peers[1].mirror+"/@a%2Fb", "Accept-Encoding: gzip, br"), "Cache-Status", "fwd-status=304")
}
