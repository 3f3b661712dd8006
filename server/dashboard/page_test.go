package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func TestThousandPeers(t *testing.T) {
	m := newModel(1000)
	p := browse(t, Link(serve(t, m).URL, token))
	p.await(`all("#ring .dot.settled").length == 1000 && all("#leaves .chip").length == 33 && all("#slots tr").length > 3`)
	p.await(`text("#peers").includes("900 more") && text("#saved").includes("90%% of 10,000 requests")`)

	where, _ := m.Locate(t.Context(), "builds/latest")
	p.enter("#key", "builds/latest")
	p.await(`all("#ring .hop").length == %d && all("#ring .replica").length == 3`, len(where.Route)-1)

	root := where.Route[len(where.Route)-1]
	p.await(`text("#hops li:last-child b") == %q`, root.String()[:root.SharedPrefix(where.GUID)])

	// Half way round, a click chooses a peer whose GUID is near 8000.
	x, _ := strconv.ParseFloat(p.eval(`new DOMPoint(0, 244).matrixTransform(all("#ring")[0].getScreenCTM()).x`), 64)
	y, _ := strconv.ParseFloat(p.eval(`new DOMPoint(0, 244).matrixTransform(all("#ring")[0].getScreenCTM()).y`), 64)
	p.do(chromedp.MouseClickXY(x, y))
	p.await(`/^(7f|80)/.test(text("#peer .guid")) && all("#leaves").length == 1`)

	lost := m.remove(300, ring.EventSuspected, ring.EventDead)
	p.await(`all("#ring .dot.down")[0]?.dataset.id == %q && text("#peers tbody tr").startsWith(%q)`, lost, "host-300")
	p.await(`/^Reads[\d,]{6}\/sp50/.test(text("#reads"))`)
	p.shoot("thousand")
	p.do(chromedp.SendKeys("#filter", "HOST-777"))
	p.await(`all("#peers tbody tr").length == 1`)
}

func TestPageInTrouble(t *testing.T) {
	const markup = `<img src=x onerror="thrown.push('markup ran')">`
	m := newModel(12)
	m.overview.Peers[0].Host = markup
	server := serve(t, m)

	p := browse(t, server.URL+Path)
	p.await(`text("#login") != "" && text("main") == ""`)
	p.shoot("login")
	p.enter("#token", "wrong")
	p.await(`text("#refused") != "" && text("main") == ""`)
	p.enter("#token", ` "`+token+`" `)
	p.await(`text("#health") == "All replicas in place" && text("#peers").includes(%q) && all("main img").length == 0`, markup)

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		p.scheme(scheme)
		backgrounds[p.eval(`getComputedStyle(document.body).backgroundColor`)] = true
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}

	p.enter("#key", strings.Repeat("k", 5000))
	p.await(`text("#route").includes("a key has 1 to 4096 bytes")`)
	p.enter("#key", "a&b#c %2F é")
	p.await(`text("#route .guid") == %q`, guid.Of([]byte("a&b#c %2F é")))

	first, second := m.remove(5, ring.EventDead), m.remove(5, ring.EventDead)
	m.remove(8, ring.EventDeparted)
	m.change(func() {
		m.overview.Peers[4].Settled = false
		m.overview.Unavailable = []ring.Outage{{Arc: "7/4", Missing: []guid.ID{first, second}}}
		m.overview.Start = []ring.Absent{{ID: first}, {ID: second}}
		for i := range 9 {
			m.events = append(m.events, ring.Event{Time: time.Now(), Kind: ring.EventArcMoved, Arc: fmt.Sprint(i, "/4")})
		}
	})
	p.await(`text("#health") == "1 arc unavailable" && text("#alerts").includes(%q) && all("#ring .outage").length == 1`, "host-6")
	p.await(`text("#events").includes("9 arcs moved") && all('#events [data-kind="outage"]').length == 1`)
	// A peer outside the leaf set vanishes with no event.
	m.remove(7)
	p.await(`text('#events [data-kind="silent"]').includes(%q)`, "host-9")
	p.shoot("trouble")
	p.do(chromedp.Click("#alerts .chip"))
	p.await(`text("#peer").includes("does not answer")`)

	p.do(chromedp.EmulateViewport(390, 800))
	p.await(`document.documentElement.scrollWidth <= 390`)
	p.shoot("phone")

	m.change(func() { m.err = errors.New("the peer is stopping") })
	p.await(`text("#health") == "No contact" && text("#alerts").includes("the peer is stopping")`)
	m.change(func() { m.err = nil })
	p.await(`text("#health") == "1 arc unavailable"`)

	// Another site gets nothing from a browser that has the page open.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>Another site</title>")
	}))
	defer other.Close()
	p.do(chromedp.Navigate(other.URL))
	for _, options := range []string{`{credentials: "include"}`, `{mode: "no-cors"}`, `{headers: {Authorization: "Bearer ` + token + `"}}`} {
		if got := p.eval(fmt.Sprintf(`fetch(%q, %s).then(() => "read", () => "blocked")`, server.URL+Path+"data/view", options)); got != "blocked" {
			t.Errorf("another site's fetch with %s was %s", options, got)
		}
	}
	p.do(chromedp.Navigate(server.URL + Path))
	p.await(`text("#health") == "1 arc unavailable"`)
}

func TestPageSaysWhatToDo(t *testing.T) {
	m := newModel(5)
	m.overview.Peers[0].Zone = "attic"
	var frozen sync.RWMutex
	page := Handler(m, token)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frozen.RLock()
		defer frozen.RUnlock()
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p := browse(t, Link(server.URL, token))
	p.do(chromedp.EmulateViewport(1280, 800))
	p.await(`text("#mirrors tbody tr").startsWith("npm90%%45") && text("#peers").includes("50.0 GiB") && text("#peers").includes("host-0attic")`)

	p.enter("#key", "mine")
	p.await(`text("#routed") == "Key mine"`)
	p.do(chromedp.Navigate(server.URL + Path))
	p.await(`text("#routed") == "Key mine"`)

	// The focus stays with its peer while those that are down move to the top.
	watched := m.peers()[1].ID
	p.eval(fmt.Sprintf(`all('#peers [data-peer="%s"]')[0].focus(); true`, watched))
	gone := m.remove(4)
	p.await(`all("#peers .chip")[0].dataset.peer == %q && document.activeElement.dataset.peer == %q`, gone, watched)
	m.change(func() { m.events = append(m.events, ring.Event{Time: time.Now(), Kind: ring.EventDead, Peer: gone}) })
	p.await(`all('#events [data-kind="dead"]').length == 1 && all('#events [data-kind="silent"]').length == 0`)

	m.remove(3)
	m.remove(2)
	m.change(func() { m.overview.Peers[0].Settled = false })
	p.await(`text("#health") == "Only 2 copies: start a peer" && text("#ring").includes("2 replicas of each key")`)
	p.eval(fmt.Sprintf(`scrollTo(0, 0); all('#peers [data-peer="%s"]')[0].click(); true`, gone))
	p.await(`text("#peer").includes("Start it") && all("#peer > p")[0].getBoundingClientRect().bottom < innerHeight`)
	p.shoot("few")

	where, _ := m.Locate(t.Context(), "mine")
	m.change(func() { m.overview.Unavailable = []ring.Outage{{Arc: where.Arc}} })
	p.await(`text("#route").includes("This key is unavailable") && !text("#replicas").includes("leader")`)

	p.do(chromedp.EmulateViewport(390, 800))
	p.await(`all("#ring text.halo").every((e) => parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a >= 11)`)

	frozen.Lock()
	defer frozen.Unlock()
	p.await(`text("#health") == "No contact" && text("#alerts").includes("frozen")`)
}
