package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

func TestDataNeedsTheTokenOrThePass(t *testing.T) {
	m := newModel(3)
	handler := Handler(m, token)
	get := func(path, secret string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, Path+path, nil)
		r.Header.Set("Authorization", "Bearer "+secret)
		handler.ServeHTTP(w, r)
		return w
	}
	link := Link("http://127.0.0.1:1", token)
	_, viewer, _ := strings.Cut(link, "#pass=")
	if strings.Contains(link, token) {
		t.Errorf("the link %s has the token", link)
	}
	for _, path := range []string{"view", "events", "locate?key=k", "peers/" + m.self.String()} {
		for secret, want := range map[string]int{token: 200, viewer: 200, "": 401, token[1:]: 401, pass("another"): 401} {
			if got := get("data/"+path, secret).Code; got != want {
				t.Errorf("%s with %q: status %d, want %d", path, secret, got, want)
			}
		}
	}
	for path, want := range map[string]int{"locate": 400, "peers/xyz": 400, "peers/" + guid.Of(nil).String(): 503} {
		if got := get("data/"+path, token).Code; got != want {
			t.Errorf("%s: status %d, want %d", path, got, want)
		}
	}
	if page := get("", ""); page.Code != 200 || !strings.Contains(page.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
		t.Errorf("the page: status %d, headers %v", page.Code, page.Header())
	}
}

// after returns the view that a page gets after a pause.
func (s *sampler) after(t *testing.T, pause time.Duration) *view {
	t.Helper()
	time.Sleep(pause)
	v, err := s.current(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestRatesIgnorePeersThatGoOrRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(5)
		s := &sampler{source: m}
		if v := s.after(t, time.Hour); v.Traffic != nil {
			t.Errorf("the first view has the rates %+v", v.Traffic)
		}
		v := s.after(t, 2*time.Second)
		if reads := v.Traffic.Reads; reads.Rate != 200 || v.Traffic.Writes.Rate != 50 || v.Peers[0].Requests != 50 ||
			reads.P50 <= ring.LatencyBound(2) || reads.P99 > ring.LatencyBound(3) {
			t.Errorf("traffic is %+v", v.Traffic)
		}
		m.remove(0)
		m.overview.Peers[0].Started = time.Now()
		if v := s.after(t, 2*time.Second); v.Traffic.Reads.Rate != 120 {
			t.Errorf("three steady peers have the traffic %+v", v.Traffic)
		}
		if v := s.after(t, 15*time.Second); v.Traffic != nil {
			t.Errorf("an old average passes for the rates %+v", v.Traffic)
		}
	})
}

func TestLargeRingsAreAskedLessOften(t *testing.T) {
	for peers, want := range map[int]int{5: 10, 1000: 2} {
		synctest.Test(t, func(t *testing.T) {
			m := newModel(peers)
			s := &sampler{source: m}
			for range 100 {
				s.after(t, 100*time.Millisecond)
			}
			if m.asked != want {
				t.Errorf("%d peers were asked %d times in 10 s, want %d", peers, m.asked, want)
			}
		})
	}
}

func TestGonePeersStayForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(6)
		s := &sampler{source: m}
		diedEarlier := m.remove(0, ring.EventDead)
		s.after(t, time.Second)
		silent, departed, needed := m.remove(0), m.remove(0, ring.EventDeparted), m.remove(0)
		m.overview.Start = []ring.Absent{{ID: needed}}
		v := s.after(t, time.Second)
		for id, want := range map[guid.ID]health{diedEarlier: down, silent: down, departed: stopped, needed: down} {
			if p := v.find(id); p == nil || p.Health != want {
				t.Errorf("peer %s is %+v, want it %s", id.Short(), p, want)
			}
		}
		if v := s.after(t, rememberFor); len(v.Peers) != 3 || v.find(needed) == nil {
			t.Errorf("in the end the peers are %+v", v.Peers)
		}
	})
}

func TestAPeerThatGoesLowersNoSumAndLeavesNoNeighbourSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(5)
		s := &sampler{source: m}
		s.after(t, time.Second)
		gone := m.remove(0)
		m.overview.Peers[0].LeafSet = []guid.ID{gone}
		m.overview.Peers[1].Started = time.Now()
		m.departed = map[guid.ID]time.Duration{gone: time.Millisecond}
		v := s.after(t, time.Second)
		if v.Figures["cache_hits"] != 6*9 || v.Mirrors["npm"].Hits != 6*9 {
			t.Errorf("six runs of peers add up to %v and %v", v.Figures, v.Mirrors)
		}
		if v.Peers[0].Health != stopped || v.Peers[1].Health != repairing || v.Peers[2].Health != settled {
			t.Errorf("the peers are %+v", v.Peers)
		}
	})
}
