package cache_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func TestCredentialsStayOnTheirPeerAndTheirPagesWithTheirUsers(t *testing.T) {
	for _, name := range []string{"Cookie", "Authorization", "X-Api-Key", "Private-Token", "X-Jfrog-Art-Api"} {
		t.Run(name, func(t *testing.T) {
			g := make(gate)
			w := newWorld(t, 3, func(rw http.ResponseWriter, r *http.Request) {
				g.wait(r)
				serving("page of "+r.Header.Get(name), "Cache-Control: public, max-age=3600")(rw, r)
			})
			carried := w.tap()
			w.makeHome(w.peers[2])
			go func() {
				eventually(t, "each user has a fetch of their own", func() bool { return w.fetches.Load() == 4 })
				close(g)
			}()
			inParallel(4, func(i int) {
				secret := fmt.Sprint("secret-", i)
				w.expect(w.get(w.peers[i/2].mirror+"/me", name+": "+secret), 200, "page of "+secret)
			})
			w.expect(w.get(w.peers[0].mirror+"/me"), 200, "page of ")
			if carried("secret-") || !carried("page of ") {
				t.Error("a secret travelled, or the tap is deaf")
			}
		})
	}
}

func TestASignedURLStaysOnItsPeer(t *testing.T) {
	w := newWorld(t, 2, serving("x", anHour))
	carried := w.tap()
	w.makeHome(w.peers[1])
	for range 2 {
		w.expect(w.getVia(w.peers[0], w.upstream+"/a?X-Amz-Signature=secret"), 200, "x")
	}
	if w.expectFetches(2); carried("secret") {
		t.Error("the signature travelled")
	}
}

func TestAProxyPasswordGoesNowhere(t *testing.T) {
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		serving(r.Header.Get("Proxy-Authorization"), anHour)(rw, r)
	})
	carried := w.tap()
	w.makeHome(w.peers[1])
	w.expect(w.getVia(w.peers[0], w.upstream+"/a", "Proxy-Authorization: secret"), 200, "")
	w.expect(w.getVia(w.peers[0], w.upstream+"/b", "Proxy-Authorization: secret", "Cookie: a=b"), 200, "")
	if carried("secret") {
		t.Error("the password travelled")
	}
}

func TestWhatIsNotStorableIsFetchedForEachAsker(t *testing.T) {
	for _, header := range []string{"Cache-Control: private, max-age=60", "Cache-Control: no-store", "Vary: *", "Set-Cookie: s=1", "Cache-Control: no-cache"} {
		t.Run(header, func(t *testing.T) {
			var pages atomic.Int64
			g := make(gate)
			w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
				g.wait(r)
				serving(fmt.Sprint(pages.Add(1)), header)(rw, r)
			})
			first := make(chan result)
			go func() { first <- w.get(w.peers[0].mirror + "/a") }()
			eventually(t, "the origin is asked", func() bool { return w.fetches.Load() == 1 })
			go func() {
				eventually(t, "all wait", func() bool { return w.peers[0].Waiting()+w.peers[1].Waiting() == 5 })
				close(g)
			}()
			inParallel(4, func(i int) {
				if r := w.get(w.peers[i%2].mirror + "/a"); r.status != 200 || r.body == "1" {
					t.Errorf("a waiting client got %d %q", r.status, r.body)
				}
			})
			w.expect(<-first, 200, "1")
		})
	}
}

func TestSetCookieReachesOnlyTheUserWhoCausedIt(t *testing.T) {
	g := make(gate)
	w := newWorld(t, 3, func(rw http.ResponseWriter, r *http.Request) {
		g.wait(r)
		serving("x", anHour, "Set-Cookie: session=1")(rw, r)
	})
	w.makeHome(w.peers[2])
	go func() {
		eventually(t, "all wait", func() bool { return w.peers[0].Waiting()+w.peers[1].Waiting() == 6 })
		close(g)
	}()
	var cookies atomic.Int64
	ask := func(i int) { cookies.Add(int64(len(w.get(w.peers[i%2].mirror + "/a").header["Set-Cookie"]))) }
	inParallel(6, ask)
	inParallel(6, ask)
	if w.expectFetches(1); cookies.Load() != 1 {
		t.Errorf("%d users got the cookie", cookies.Load())
	}
}

func TestAUserWithALoginGetsPublicCopiesButNoAnonymous404(t *testing.T) {
	w := newWorld(t, 1, func(rw http.ResponseWriter, r *http.Request) {
		setHeaders(rw, anHour)
		if r.URL.Path == "/private" && r.Header["Authorization"] == nil {
			rw.WriteHeader(http.StatusNotFound)
		}
	})
	p := w.peers[0]
	w.expectStatus(w.get(p.mirror+"/private"), 404)
	w.expectStatus(w.get(p.mirror+"/private", "Authorization: me"), 200)
	w.expectStatus(w.get(p.mirror+"/public"), 200)
	w.expectStatus(w.get(p.mirror+"/public", "Authorization: me"), 200)
	w.expectFetches(3)
}

// lan is a world of a home and an asker on two machines, with pretended hosts.
func lan(t *testing.T, mirrored string) (w *world, asker, home *peer) {
	w = newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(rw, r, to, http.StatusFound)
			return
		}
		serving("from "+r.Host, anHour)(rw, r)
	})
	w.pretend(map[string]string{
		"public.test": "203.0.113.7", "private.test": "10.1.2.3", "other.test": "192.168.0.9",
		"loopback.test": "127.0.0.1", "link.test": "169.254.1.1", "mapped.test": "::ffff:127.0.0.1",
	})
	w.upstream = mirrored
	asker, home = w.add(ring.Member, "a"), w.add(ring.Member, "b")
	w.makeHome(home)
	return w, asker, home
}

func TestAHomeDoesNotLendItsPlaceOnTheNetwork(t *testing.T) {
	for address, lent := range map[string]bool{
		"http://public.test/a":                true,
		"http://private.test/repo/a":          true,
		"http://private.test/admin":           false,
		"http://private.test/repository":      false,
		"http://private.test/repo/%2e%2e/etc": false,
		"http://other.test/repo/a":            false,
		"http://loopback.test/a":              false,
		"http://link.test/a":                  false,
		"http://mapped.test/a":                false,
	} {
		t.Run(address, func(t *testing.T) {
			w, asker, home := lan(t, "http://private.test/repo")
			carried := w.tap()
			w.expectStatus(w.getVia(asker, address), 200)
			if fetched := home.Stats().OriginBytes > 0; fetched != lent {
				t.Errorf("the home fetched it: %v", fetched)
			}
			// Neither does it give away what it fetched for its own clients, on a
			// connection that is still open.
			w.expectStatus(w.getVia(home, address+"?warm"), 200)
			w.expectStatus(w.getVia(asker, address+"?warm"), 200)
			w.expectStatus(w.getVia(asker, address+"?cold"), 200)
			if carried("from ") != lent {
				t.Errorf("the content travelled: %v", !lent)
			}
		})
	}
}

func TestRedirectsAreJudgedToo(t *testing.T) {
	for target, lent := range map[string]bool{"public.test": true, "other.test": false, "loopback.test": false, "link.test": false} {
		w, asker, home := lan(t, "http://public.test")
		carried := w.tap()
		w.expect(w.get(home.mirror+"/warm?to=http://"+target+"/"), 200, "from "+target)
		w.expect(w.get(asker.mirror+"/warm?to=http://"+target+"/"), 200, "from "+target)
		w.expect(w.get(asker.mirror+"/cold?to=http://"+target+"/"), 200, "from "+target)
		if carried("from ") != lent {
			t.Errorf("content from %s travelled: %v", target, !lent)
		}
	}
}

func TestWhatCameFromLoopbackNeverLeavesTheMachine(t *testing.T) {
	w, asker, home := lan(t, "http://loopback.test")
	carried := w.tap()
	w.expect(w.get(home.mirror+"/a"), 200, "from loopback.test")
	w.expect(w.get(asker.mirror+"/a"), 200, "from loopback.test")
	w.expect(w.get(home.mirror+"/b"), 200, "from loopback.test")
	w.makeHome(asker) // and a new home cannot take it over
	w.expect(w.get(asker.mirror+"/b"), 200, "from loopback.test")
	if w.expectFetches(4); carried("from ") {
		t.Error("it travelled")
	}
	w.expectStatus(from("10.0.0.5", home.Mirror(must(cache.ParseUpstream(w.upstream))), "GET", "/a"), 403)
}

func TestTheProxyLendsNoLoopbackToOtherMachines(t *testing.T) {
	w, asker, home := lan(t, "http://public.test")
	asker.node.Machine = home.node.Machine // nor does a home on the same machine do it for them
	for _, host := range []string{"loopback.test", "link.test", "mapped.test"} {
		w.expectStatus(w.getVia(home, "http://"+host+"/warm"), 200)
		before := w.fetches.Load()
		for _, p := range w.peers {
			for _, call := range [][2]string{{"GET", "/warm"}, {"GET", "/cold"}, {"HEAD", "/warm"}, {"POST", "/"}, {"GET", "/?token=1"}} {
				w.expectStatus(from("10.0.0.5", p.Proxy(), call[0], "http://"+host+call[1]), 403)
			}
			w.expectStatus(from("10.0.0.5", p.Proxy(), "CONNECT", host+":443"), 403)
		}
		w.expectFetches(before)
	}
	w.expect(from("10.0.0.5", asker.Proxy(), "GET", "http://other.test/"), 200, "from other.test")
}

func TestTheRealDiallerGuardsLoopback(t *testing.T) {
	w := newWorld(t, 1, serving("x", anHour))
	for _, address := range []string{w.upstream, strings.Replace(w.upstream, "127.0.0.1", "localhost", 1)} {
		w.expectStatus(from("10.0.0.5", w.peers[0].Proxy(), "GET", address+"/"), 403)
	}
	w.expectFetches(0)
}

func TestOnlyAllowedClientsAreServed(t *testing.T) {
	w, byDefault, _ := lan(t, "http://public.test")
	w.config.Allow = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}
	named := w.add(ring.Member, "c")
	for client, want := range map[string][2]int{"::1": {200, 200}, "192.168.1.2": {200, 403}, "198.51.100.4": {403, 200}} {
		for i, p := range []*peer{byDefault, named} {
			w.expectStatus(from(client, p.Proxy(), "GET", "http://public.test/"), want[i])
			w.expectStatus(from(client, p.Mirror(must(cache.ParseUpstream(w.upstream))), "GET", "/"), want[i])
		}
	}
}

func TestARedirectSaysWhoMayShareItsResult(t *testing.T) {
	for header, fetches := range map[string]int64{"Cache-Control: max-age=60|Vary: X-Tenant": 4, "A: b": 6, "Cache-Control: private": 8, "Cache-Control: no-store": 6} {
		w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/mine" {
				setHeaders(rw, strings.Split(header, "|")...)
				http.Redirect(rw, r, "/files/"+r.Header.Get("X-Tenant")+"?sig=1", http.StatusFound)
				return
			}
			serving(r.URL.Path, anHour)(rw, r)
		})
		for _, p := range w.peers {
			for _, tenant := range []string{"a", "b"} {
				w.expect(w.get(p.mirror+"/mine", "X-Tenant: "+tenant), 200, "/files/"+tenant)
			}
		}
		w.expectFetches(fetches)
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherHost(t *testing.T) {
	w := newWorld(t, 0, func(rw http.ResponseWriter, r *http.Request) {
		if r.Host == "public.test" {
			http.Redirect(rw, r, "http://cdn.test/", http.StatusFound)
			return
		}
		_, _ = io.WriteString(rw, r.Header.Get("Authorization")+r.Header.Get("Cookie")+r.Header.Get("X-Api-Key"))
	})
	w.pretend(map[string]string{"public.test": "203.0.113.7", "cdn.test": "203.0.113.8"})
	w.upstream = "http://public.test"
	w.expect(w.get(w.add(ring.Member, "").mirror+"/", "Authorization: a", "Cookie: b", "X-Api-Key: c"), 200, "")
}

func TestAGuestUsesTheCacheButPutsNothingOfItsOwnInIt(t *testing.T) {
	w := newWorld(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		serving(fmt.Sprint(r.Header), anHour)(rw, r) // an origin that echoes all, without a Vary
	})
	guest := w.add(ring.CacheOnly, "")
	for i, header := range []string{"X-Banner: poison", "User-Agent: poison", "Via: 1.1 poison", "X-Forwarded-Host: poison", "Npm-Command: poison", "Cache-Control: poison"} {
		path := fmt.Sprint("/", i)
		w.expectStatus(w.get(guest.mirror+path, header), 200)
		for _, member := range w.peers[:2] {
			if r := w.get(member.mirror + path); r.status != 200 || strings.Contains(r.body, "poison") {
				t.Errorf("after a guest's %q, a member got %d %s", header, r.status, r.body)
			}
		}
	}
	w.fetches.Store(0)
	w.get(w.peers[0].mirror + "/warm")
	w.expectHeader(w.get(guest.mirror+"/warm", "X-Unusual: 1"), "Cache-Status", "detail=peer")
	w.expectHeader(w.get(guest.mirror+"/warm"), "Cache-Status", "detail=disk")

	// What a guest asked for first outlives it.
	w.get(guest.mirror + "/cold")
	if _, err := guest.PurgeAll(t.Context()); !errors.Is(err, kv.ErrDenied) {
		t.Errorf("a cache-only guest's purge gave %v", err)
	}
	guest.Close()
	w.expectHeader(w.get(w.peers[1].mirror+"/cold"), "Cache-Status", "hit")
	w.expectFetches(2)
}

func TestHomesCountWhatGuestsSave(t *testing.T) {
	w := newWorld(t, 1, serving("hello", anHour))
	for range 3 {
		w.get(w.add(ring.Guest, "").mirror + "/a")
	}
	for _, p := range w.peers {
		eventually(t, "each request is counted once", func() bool {
			all := must(p.RingStats(t.Context()))
			return all.Misses == 1 && all.PeerHits == 2 && all.SavedBytes == 10
		})
	}
}
