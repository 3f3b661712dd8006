// Package metrics serves one peer's figures to Prometheus. It counts nothing
// itself: each scrape reads the counters that the peer keeps anyway.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis"
)

// statusTimeout lets a scrape of a stuck peer still bring its other figures.
const statusTimeout = 3 * time.Second

// Peer is the part of *dht.Node that a scrape reads.
type Peer interface {
	Status(context.Context) (ring.Status, error)
	Operations() ring.Operations
}

// Sources are where the figures come from. All but Peer may be nil.
type Sources struct {
	Peer    Peer
	Cache   func() cache.Stats
	Mirrors func() map[string]cache.MirrorStats
	Redis   func() redis.Stats
}

// Handler serves the figures, and those of the Go runtime and the process.
func Handler(s Sources) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

type collector struct{ Sources }

// Describe says nothing, so that the metrics may depend on what the peer runs.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := output(metrics)
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	status, err := c.Peer.Status(ctx)
	out.gauge("ready", "1 if the peer serves requests.", truth(err == nil && status.Ready))
	if err == nil {
		out.status(status)
	}
	out.operations(c.Peer.Operations())
	if c.Cache != nil {
		out.cache(c.Cache())
	}
	if c.Mirrors != nil {
		out.mirrors(c.Mirrors())
	}
	if c.Redis != nil {
		s := c.Redis()
		out.gauge("redis_clients", "Open connections to the Redis port.", float64(s.Clients))
		out.counter("redis_commands_total", "Commands read from the Redis port.", float64(s.Commands))
		out.counter("redis_dropped_clients_total", "Redis connections refused or ended at a limit.", float64(s.Dropped))
	}
}

func (out output) status(s ring.Status) {
	out.gauge("peer_info", "Always 1; the labels name the peer.", 1, "id", s.ID.String(), "ring", s.Ring.String(), "role", s.Role.String())
	out.gauge("settled", "1 if all of the peer's arcs have all their replicas, up to date.", truth(s.Settled))
	out.gauge("ring_peers", "Peers in the ring: exact while the leaf set covers it, then an estimate.", float64(s.RingSize))
	out.gauge("leaf_set_peers", "Peers in the leaf set.", float64(len(s.LeafSet)))
	out.gauge("table_slots", "Filled slots of the prefix table.", float64(len(s.Table)))
	out.gauge("links", "Connected peers, guests included.", float64(s.Counts.Links))
	out.gauge("guests", "Connected guests.", float64(s.Counts.Guests))
	out.gauge("replicas", "Arcs of which the peer holds a replica.", float64(s.Counts.Arcs))
	out.gauge("replicas_leading", "Arcs that the peer leads.", float64(s.Counts.Leading))
	out.gauge("stored_bytes", "Size of the keys and values in the peer's replicas.", float64(s.Counts.Bytes))

	const messages, bytes = "Messages between this peer and others.", "Size of those messages, without bulk streams."
	out.counter("messages_total", messages, float64(s.Load.MessagesSent), "direction", "sent")
	out.counter("messages_total", messages, float64(s.Load.MessagesReceived), "direction", "received")
	out.counter("message_bytes_total", bytes, float64(s.Load.BytesSent), "direction", "sent")
	out.counter("message_bytes_total", bytes, float64(s.Load.BytesReceived), "direction", "received")
	out.counter("messages_dropped_total", "Messages that could not be sent.", float64(s.Load.MessagesDropped))
}

func (out output) operations(o ring.Operations) {
	for kind, outcomes := range o.Counts {
		for outcome, n := range outcomes {
			out.counter("operations_total", "Operations on keys that were asked of this peer.", float64(n),
				"kind", kind, "outcome", string(outcome))
		}
	}
	for access, l := range map[string]ring.Latencies{"read": o.Reads, "write": o.Writes} {
		buckets, within := map[float64]uint64{}, uint64(0)
		for i, n := range l.Buckets[:len(l.Buckets)-1] {
			within += n
			buckets[ring.LatencyBound(i).Seconds()] = within
		}
		desc := describe("operation_duration_seconds", "Time from an operation's start on this peer to its outcome.", "access", access)
		out <- prometheus.MustNewConstHistogram(desc, l.Count(), l.Sum.Seconds(), buckets)
	}
}

func (out output) cache(s cache.Stats) {
	for result, n := range map[string]int64{
		"memory_hit": s.MemoryHits, "disk_hit": s.DiskHits, "peer_hit": s.PeerHits,
		"miss": s.Misses, "bypass": s.Bypasses, "error": s.Errors,
	} {
		out.counter("cache_requests_total", "Requests to this peer's proxy and mirrors.", float64(n), "result", result)
	}
	out.counter("cache_served_bytes_total", "Bytes sent to the cache's clients.", float64(s.ServedBytes))
	out.counter("cache_saved_bytes_total", "The part of those bytes that hits supplied.", float64(s.SavedBytes))
	out.counter("cache_origin_bytes_total", "Bytes downloaded from origins.", float64(s.OriginBytes))
	out.gauge("cache_objects", "Objects in this peer's cache.", float64(s.Objects))
	out.gauge("cache_stored_bytes", "Size of those objects.", float64(s.StoredBytes))
	out.gauge("cache_capacity_bytes", "Room for them.", float64(s.Capacity))
}

func (out output) mirrors(all map[string]cache.MirrorStats) {
	for name, s := range all {
		for result, n := range map[string]int64{"hit": s.Hits, "miss": s.Misses, "bypass": s.Bypasses, "error": s.Errors} {
			out.counter("mirror_requests_total", "Requests to one mirror, or to the proxy.", float64(n), "mirror", name, "result", result)
		}
		out.counter("mirror_stale_total", "Hits that were past their lifetime, as when the origin fails.", float64(s.Stale), "mirror", name)
		out.counter("mirror_served_bytes_total", "Bytes sent to one mirror's clients.", float64(s.ServedBytes), "mirror", name)
		out.counter("mirror_saved_bytes_total", "The part of those bytes that hits supplied.", float64(s.SavedBytes), "mirror", name)
	}
}

// output takes metrics, each with pairs of label and value.
type output chan<- prometheus.Metric

func (out output) gauge(name, help string, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(describe(name, help, labels...), prometheus.GaugeValue, value)
}

func (out output) counter(name, help string, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(describe(name, help, labels...), prometheus.CounterValue, value)
}

func describe(name, help string, pairs ...string) *prometheus.Desc {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	return prometheus.NewDesc("kringle_"+name, help, nil, labels)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
