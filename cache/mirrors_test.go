package cache_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func TestMirrorsAreSetOnceForTheRing(t *testing.T) {
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) { serving(r.URL.Path, anHour)(rw, r) })
	early := w.guest(ring.CacheOnly)
	w.addMirror(cache.Mirror{Name: " Files/ ", URL: w.upstream + "/pub/\r\n"})
	w.guest(ring.Guest)
	w.grow(1)
	for _, p := range w.peers {
		w.expect(w.get(p.mirrors+"/files/a"), 200, "/pub/a")
		w.expect(w.get(p.mirror+"/pub/a"), 200, "/pub/a")
		w.expectStatus(w.get(p.mirrors+"/files/%2e%2e/etc"), 400)
	}
	w.expectFetches(1)
	if _, err := early.AddMirror(t.Context(), cache.Mirror{Name: "npm"}, false); !errors.Is(err, kv.ErrDenied) {
		t.Errorf("a guest's mirror: %v", err)
	}
	if _, err := w.peers[1].AddMirror(t.Context(), cache.Mirror{Name: "files", URL: w.upstream}, false); !errors.Is(err, kv.ErrCondition) {
		t.Errorf("a second mirror of that name: %v", err)
	}
	must(0, w.peers[1].RemoveMirror(t.Context(), "files"))
	for _, p := range w.peers {
		w.expectStatus(w.get(p.mirrors+"/files/a"), 404)
	}
}

func TestABadMirrorIsRefusedWithItsCause(t *testing.T) {
	w := newWorld(t, 1, serving(""))
	for hint, m := range map[string]cache.Mirror{
		"need none": {Name: "mine"}, "letters": {Name: "https://a.test/secret"}, "taken": {Name: "v2", URL: "https://a.test"},
		"password": {Name: "a", URL: "https://secret@a.test"}, "no query": {Name: "a", URL: "https://a.test/?token=secret"},
		"not a tool": {Name: "npm", Tool: "hammer"}, "one line": {Name: "npm", Login: "a\nsecret"}, "no certificate": {Name: "npm", CA: "secret"},
	} {
		_, err := w.peers[0].AddMirror(t.Context(), m, false)
		if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", hint, err)
		}
	}
}

func TestWhatAMirrorsLoginFetchedGoesOnlyToThoseWhoMayRead(t *testing.T) {
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		switch login := r.Header.Get("Authorization"); {
		case r.Host == "cdn.test":
			serving("cdn saw "+login, anHour)(rw, r)
		case login != "Bearer hunter2":
			rw.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/away":
			http.Redirect(rw, r, "http://cdn.test/", http.StatusFound)
		default:
			serving("private", "Cache-Control: private, "+strings.TrimPrefix(r.URL.Path, "/"))(rw, r)
		}
	})
	w.pretend(map[string]string{"repo.test": "10.0.0.1", "cdn.test": "203.0.113.8"})
	w.upstream = "http://repo.test"
	w.grow(2)
	carried := w.tap()
	m := cache.Mirror{Name: "repo", Login: "Authorization: Bearer hunter2\r\n"}
	w.addMirror(m)
	reader, stranger := w.guest(ring.ReadOnly), w.guest(ring.CacheOnly)
	const file = "/max-age=3600"
	for _, p := range w.peers[:3] {
		w.expect(w.get(p.mirrors+"/repo"+file, "X-Unusual: 1"), 200, "private")
	}
	w.expectFetches(1)
	inParallel(4, func(int) { w.expect(w.get(reader.mirrors+"/repo/no-store"), 200, "private") })
	w.expect(w.get(reader.mirrors+"/repo/away"), 200, "cdn saw ")

	member := w.peers[0]
	w.expectStatus(w.get(stranger.mirrors+"/repo"+file), 403)
	w.expectStatus(from("10.0.0.5", member.Mirrors(), "GET", "/repo"+file), 403)
	w.expectStatus(from("127.0.0.1", member.Mirrors(), "GET", "/repo"+file), 403) // under another site's name
	w.expectStatus(w.get(member.mirrors+"/repo"+file, "X-Forwarded-For: 10.0.0.5"), 403)
	w.expectStatus(roundTrip(w.client, newRequest(http.MethodPut, member.mirrors+"/repo"+file)), 401)
	for _, p := range w.peers {
		w.expectStatus(w.get(p.mirror+file), 401)
		w.expectStatus(w.getVia(p, w.upstream+file), 401)
	}
	// The members enforce it, whatever the guest believes.
	stranger.Believe(cache.Mirror{Name: "repo", URL: w.upstream, HasLogin: true, ShareWithAll: true})
	w.expectStatus(w.get(stranger.mirrors+"/repo"+file), 502)

	m.ShareWithAll = true
	w.addMirror(m)
	w.expect(w.get(stranger.mirrors+"/repo"+file), 200, "private")
	w.expect(from("10.0.0.5", member.Mirrors(), "GET", "/repo"+file), 200, "private")
	if shown := fmt.Sprint(must(member.ListMirrors(t.Context()))); carried("hunter2") || strings.Contains(shown, "hunter2") {
		t.Errorf("the login travelled, or shows in %s", shown)
	}
}

func TestAMirrorsCAHoldsForItAlone(t *testing.T) {
	secure := httptest.NewUnstartedServer(serving("x", "Cache-Control: no-store"))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	w := newWorld(t, 1, serving(""))
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	w.addMirror(cache.Mirror{Name: "with", URL: secure.URL, CA: string(ca)})
	w.addMirror(cache.Mirror{Name: "without", URL: secure.URL})
	guest := w.guest(ring.CacheOnly)
	w.expect(w.get(guest.mirrors+"/with/a"), 200, "x")
	w.expectStatus(w.get(guest.mirrors+"/without/a"), 502)
}

func TestAMirrorsGreatestAgeHoldsForIndexes(t *testing.T) {
	w, origin := changingWorld(t, 2, serving("old", anHour))
	w.addMirror(cache.Mirror{Name: "m", MaxAge: time.Nanosecond})
	p := w.guest(ring.CacheOnly)
	w.expectHeader(w.get(p.mirrors+"/m/index"), "Cache-Control", "max-age=0")
	w.get(p.mirrors + "/m/a.deb")
	origin.to(serving("new", anHour))
	w.expect(w.get(p.mirrors+"/m/index"), 200, "new")
	w.expect(w.get(p.mirrors+"/m/a.deb"), 200, "old")
}

func TestLinksLeadToTheMirrorWhichIsNoOpenProxy(t *testing.T) {
	const page = `<a href="%s#sha256=1&amp;x" data-a="&gt;3">a</a><a href="%s">b</a><A HREF='../c.whl'>c</A><a href="http://stray.test/d.whl">d</a>`
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/simple/a/":
			serving(fmt.Sprintf(page, "http://files.test/pub/a.whl", "/b.whl"), "Content-Type: text/html")(rw, r)
		case "/config.json":
			serving(`{"dl":"http://files.test/pub/{crate}/{version}"}`)(rw, r)
		default:
			serving(r.Host+r.URL.Path)(rw, r)
		}
	})
	w.pretend(map[string]string{"index.test": "203.0.113.7", "files.test": "203.0.113.8", "stray.test": "203.0.113.9"})
	said := w.keepDiary()
	w.grow(1)
	w.addMirror(cache.Mirror{Name: "m", URL: "http://index.test", Also: []string{"http://files.test/pub"}})
	m := w.peers[0].mirrors + "/m"
	files := m + "/_kringle/files.test/pub"
	for range 2 {
		w.expect(w.get(m+"/simple/a/"), 200, fmt.Sprintf(page, files+"/a.whl", m+"/b.whl"))
	}
	w.expect(w.get(m+"/config.json", "Cargo-Protocol: version=1"), 200, `{"dl":"`+files+`/{crate}/{version}"}`)
	w.expect(w.get(m+"/config.json"), 200, `{"dl":"http://files.test/pub/{crate}/{version}"}`)
	w.expect(w.get(files+"/a.whl"), 200, "files.test/pub/a.whl")
	for _, path := range []string{"stray.test/d.whl", "files.test/admin", "files.test/public", "files.test/pub/../admin", "files.test/pub@stray.test/"} {
		w.expectStatus(w.get(m+"/_kringle/"+path), 400)
	}
	w.expectStatus(w.getVia(&peer{proxy: w.peers[0].mirrors}, "http://stray.test/"), 400)
	if said.count("host=http://stray.test") != 1 {
		t.Error("want one warning of the host that is not mirrored")
	}
}

func TestAParentProxyLeadsToOriginsWithinTheGuard(t *testing.T) {
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodConnect && !r.URL.IsAbs():
			serving("direct", anHour)(rw, r)
		case r.Header.Get("Proxy-Authorization") != "Basic bWU6c2VjcmV0":
			rw.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			conn, _, _ := http.NewResponseController(rw).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\ntunnel to "+r.Host)
			conn.Close()
		default:
			serving("parent", anHour)(rw, r)
		}
	})
	hosts := map[string]string{"parent.test": "127.0.0.1", "public.test": "203.0.113.7", "private.test": "10.0.0.1", "a.lan.test": "10.0.0.2", "link.test": "169.254.1.1"}
	w.pretend(hosts)
	w.config.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		addr, err := netip.ParseAddr(hosts[host])
		if err != nil {
			return nil, err
		}
		return []netip.Addr{addr}, nil
	}
	w.config.Parent, w.config.NoProxy = must(url.Parse("http://me:secret@parent.test:3128")), []string{".lan.test"}
	home, asker := w.add(ring.Member, "a"), w.add(ring.Member, "b")
	w.makeHome(home)
	for host, lent := range map[string]bool{"public.test": true, "private.test": false, "unknown.test": false, "link.test": false} {
		before := home.Stats().OriginBytes
		w.expect(w.getVia(asker, "http://"+host+"/"), 200, "parent")
		if fetched := home.Stats().OriginBytes > before; fetched != lent {
			t.Errorf("the home fetched from %s: %v", host, fetched)
		}
	}
	w.expect(w.getVia(home, "http://a.lan.test/"), 200, "direct")
	before := w.fetches.Load()
	for _, host := range []string{"link.test", "127.0.0.1", "2130706433", "0x7f.1", "a.localhost", "[::1]"} {
		w.expectStatus(from("10.0.0.5", home.Proxy(), "GET", "http://"+host+"/"), 403)
		w.expectStatus(from("10.0.0.5", home.Proxy(), "CONNECT", host+":443"), 403)
	}
	w.expectFetches(before)

	conn := must(net.Dial("tcp", strings.TrimPrefix(home.proxy, "http://")))
	defer conn.Close()
	must(io.WriteString(conn, "CONNECT public.test:443 HTTP/1.1\r\nHost: public.test:443\r\n\r\n"))
	if got, _ := io.ReadAll(conn); !strings.HasSuffix(string(got), "\r\n\r\ntunnel to public.test:443") {
		t.Errorf("the tunnel gave %q", got)
	}

	w.config.Parent = must(url.Parse("http://me:wrong@parent.test:3128"))
	said := w.keepDiary()
	refused := w.add(ring.Member, "c")
	refused.node.Believe(refused.node.ID())
	w.expectStatus(w.getVia(refused, "http://public.test/new"), 502)
	if said.count("parent proxy answered 407") != 1 || said.count("wrong") != 0 {
		t.Error("want one warning, without the password")
	}
}
