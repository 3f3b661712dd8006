package cache

import "sync/atomic"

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

type counters struct {
	requests                   [tiers]atomic.Int64
	errors, revalidated, stale atomic.Int64
	served, saved              atomic.Int64
}
