package cache

import (
	"net/http"
	"sync/atomic"
)

// Stats is what one peer's cache has done since it started, and what it holds.
// Every request of a client counts in exactly one of the first six figures. To
// a home, guests are clients too.
type Stats struct {
	// MemoryHits, DiskHits and PeerHits cost the origin no download.
	MemoryHits int64 `json:"memory_hits"`
	DiskHits   int64 `json:"disk_hits"`
	PeerHits   int64 `json:"peer_hits"`
	// Misses made the ring download an object.
	Misses int64 `json:"misses"`
	// Bypasses went straight to the origin: tunnels, writes, private requests.
	Bypasses int64 `json:"bypasses"`
	// Errors were refused, or found neither an origin nor a copy.
	Errors int64 `json:"errors"`

	// Revalidated hits were confirmed by the origin first.
	Revalidated int64 `json:"revalidated"`
	// Stale hits were past their lifetime, as their headers allowed.
	Stale int64 `json:"stale"`

	// ServedBytes went to this peer's clients, and SavedBytes is the part of
	// them that hits supplied. OriginBytes came from origins to this peer.
	ServedBytes int64 `json:"served_bytes"`
	SavedBytes  int64 `json:"saved_bytes"`
	OriginBytes int64 `json:"origin_bytes"`

	// Objects take StoredBytes of this peer's Capacity.
	Objects     int64 `json:"objects"`
	StoredBytes int64 `json:"stored_bytes"`
	Capacity    int64 `json:"capacity"`
}

// Hits counts the hits of all tiers.
func (s Stats) Hits() int64 { return s.MemoryHits + s.DiskHits + s.PeerHits }

// HitRatio is the share of hits among the requests that a cache could have
// answered, or 0 before the first.
func (s Stats) HitRatio() float64 {
	return float64(s.Hits()) / float64(max(1, s.Hits()+s.Misses))
}

// Add adds another peer's figures to s.
func (s *Stats) Add(o Stats) {
	s.MemoryHits += o.MemoryHits
	s.DiskHits += o.DiskHits
	s.PeerHits += o.PeerHits
	s.Misses += o.Misses
	s.Bypasses += o.Bypasses
	s.Errors += o.Errors
	s.Revalidated += o.Revalidated
	s.Stale += o.Stale
	s.ServedBytes += o.ServedBytes
	s.SavedBytes += o.SavedBytes
	s.OriginBytes += o.OriginBytes
	s.Objects += o.Objects
	s.StoredBytes += o.StoredBytes
	s.Capacity += o.Capacity
}

// tier is where an answer's body came from.
type tier uint8

const (
	fromMemory tier = iota
	fromDisk
	fromPeer
	fromOrigin
	bypassed
	tiers
)

func (t tier) isHit() bool { return t < fromOrigin }

// The figures of requests that belong to no mirror of this peer's.
const (
	proxyLabel = "proxy"
	otherLabel = "other"
)

// MirrorStats is the part of Stats that one mirror accounts for, or the proxy.
type MirrorStats struct {
	Hits        int64 `json:"hits"`
	Misses      int64 `json:"misses"`
	Bypasses    int64 `json:"bypasses"`
	Errors      int64 `json:"errors"`
	Stale       int64 `json:"stale"`
	ServedBytes int64 `json:"served_bytes"`
	SavedBytes  int64 `json:"saved_bytes"`
}

// Plus returns the sum of two peers' figures.
func (s MirrorStats) Plus(o MirrorStats) MirrorStats {
	return MirrorStats{
		s.Hits + o.Hits, s.Misses + o.Misses, s.Bypasses + o.Bypasses, s.Errors + o.Errors, s.Stale + o.Stale,
		s.ServedBytes + o.ServedBytes, s.SavedBytes + o.SavedBytes,
	}
}

// counters are those of one mirror.
type counters struct {
	label                      string
	requests                   [tiers]atomic.Int64
	errors, revalidated, stale atomic.Int64
	served, saved              atomic.Int64
}

func (n *counters) count(a *answer) {
	n.requests[a.tier].Add(1)
	if a.stale {
		n.stale.Add(1)
	} else if a.status == http.StatusNotModified && a.tier.isHit() {
		n.revalidated.Add(1)
	}
}

func (n *counters) countBytes(a *answer, sent int64) {
	n.served.Add(sent)
	if a.tier.isHit() {
		n.saved.Add(sent)
	}
}

func (n *counters) read() Stats {
	return Stats{
		MemoryHits: n.requests[fromMemory].Load(), DiskHits: n.requests[fromDisk].Load(), PeerHits: n.requests[fromPeer].Load(),
		Misses: n.requests[fromOrigin].Load(), Bypasses: n.requests[bypassed].Load(), Errors: n.errors.Load(),
		Revalidated: n.revalidated.Load(), Stale: n.stale.Load(), ServedBytes: n.served.Load(), SavedBytes: n.saved.Load(),
	}
}

func (c *Cache) countersOf(label string) *counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counters[label] == nil {
		c.counters[label] = &counters{label: label}
	}
	return c.counters[label]
}

// Stats returns this peer's figures.
func (c *Cache) Stats() Stats {
	count, bytes := c.store.Usage()
	all := Stats{OriginBytes: c.origins.Received(), Objects: int64(count), StoredBytes: bytes, Capacity: c.store.Size}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.counters {
		all.Add(n.read())
	}
	return all
}

// MirrorStats returns this peer's figures for each mirror that has had a request:
// by name, or by upstream for one with a port of its own.
func (c *Cache) MirrorStats() map[string]MirrorStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[string]MirrorStats{}
	for label, n := range c.counters {
		if s := n.read(); s != (Stats{}) {
			all[label] = MirrorStats{s.Hits(), s.Misses, s.Bypasses, s.Errors, s.Stale, s.ServedBytes, s.SavedBytes}
		}
	}
	return all
}
