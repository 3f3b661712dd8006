package metrics

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis"
)

type fixedPeer struct{ err error }

func (p fixedPeer) Status(context.Context) (ring.Status, error) {
	return ring.Status{Ready: true, RingSize: 5, Counts: ring.Counts{Arcs: 10, Leading: 3}, Load: ring.Load{BytesSent: 77}}, p.err
}

func (fixedPeer) Operations() ring.Operations {
	return ring.Operations{
		Counts: map[string]map[ring.Outcome]uint64{"put": {ring.OutcomeDone: 6, ring.OutcomeUnknown: 1}},
		Writes: ring.Latencies{Buckets: [ring.LatencyBuckets]uint64{0: 2, 2: 4, ring.LatencyBuckets - 1: 1}, Sum: time.Minute},
	}
}

var everything = Sources{
	Peer:    fixedPeer{},
	Cache:   func() cache.Stats { return cache.Stats{PeerHits: 4, SavedBytes: 900} },
	Mirrors: func() map[string]cache.MirrorStats { return map[string]cache.MirrorStats{"npm": {Hits: 3}} },
	Redis:   func() redis.Stats { return redis.Stats{Clients: 2} },
}

func scrape(t *testing.T, s Sources, lines ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	Handler(s).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(w.Body.String(), "\nkringle_"+line+"\n") {
			t.Errorf("status %d, and no line kringle_%s", w.Code, line)
		}
	}
	return w.Body.String()
}

func TestScrape(t *testing.T) {
	body := scrape(t, everything, `ready 1`, `settled 0`, `ring_peers 5`, `replicas 10`, `replicas_leading 3`,
		`message_bytes_total{direction="sent"} 77`,
		`operations_total{kind="put",outcome="unknown"} 1`,
		`operation_duration_seconds_bucket{access="write",le="5e-05"} 2`,
		`operation_duration_seconds_bucket{access="write",le="0.0001"} 6`,
		`operation_duration_seconds_bucket{access="write",le="13.1072"} 6`,
		`operation_duration_seconds_bucket{access="write",le="+Inf"} 7`,
		`operation_duration_seconds_sum{access="write"} 60`,
		`cache_requests_total{result="peer_hit"} 4`, `cache_saved_bytes_total 900`, `redis_clients 2`,
		`mirror_requests_total{mirror="npm",result="hit"} 3`)
	if problems, err := promlint.New(strings.NewReader(body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestStuckPeerIsNotReady(t *testing.T) {
	body := scrape(t, Sources{Peer: fixedPeer{errors.New("stuck")}}, `ready 0`, `operations_total{kind="put",outcome="done"} 6`)
	if strings.Contains(body, "kringle_replicas") || strings.Contains(body, "kringle_redis") {
		t.Errorf("the scrape has figures that nobody reported:\n%s", body)
	}
}

func TestManualNamesTheMetrics(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	body := scrape(t, everything)
	for _, name := range regexp.MustCompile(`# TYPE (kringle_\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(string(manual), "`"+name[1]+"`") {
			t.Errorf("the manual lacks %s", name[1])
		}
	}
	for _, name := range regexp.MustCompile(`kringle_\w+`).FindAllString(string(manual), -1) {
		if !strings.Contains(body, name) {
			t.Errorf("the manual has %s, which is not served", name)
		}
	}
}
