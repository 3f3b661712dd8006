// Package placement decides where an arc's replicas belong, and the next step that
// brings them there. It is pure functions: the ring, the simulator's checker and the
// benchmarks all get the same answer from the same facts.
package placement

import (
	"cmp"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// FoundingBits gives a new ring 16 arcs.
	FoundingBits = 4
	arcsPerPeer  = 4
)

// Bits returns the length of prefix that gives a ring about four arcs a peer.
func Bits(ringSize float64) uint8 {
	bits := uint8(FoundingBits)
	for bits < wire.MaxBits && 1.5*float64(uint64(1)<<bits) < arcsPerPeer*ringSize {
		bits++
	}
	return bits
}

// Room is how well a peer's disk can hold one arc.
type Room uint8

// The kinds of Room.
const (
	Ample Room = iota
	// Scarce would hold it, with too little left to grow in.
	Scarce
	NoRoom
)

// RoomFor judges a peer's disk for an arc that takes size bytes, where arcs split at
// limit. Between Ample and NoRoom lies a wide gap, so that an arc which has left a full
// disk does not return to the room that it freed.
func RoomFor(v wire.Vitals, size, limit int64) Room {
	switch {
	case v.Full:
		return NoRoom
	case v.Room == 0 || v.Room >= AmpleFor(size, limit):
		return Ample
	case v.Room >= size:
		return Scarce
	}
	return NoRoom
}

// AmpleFor returns the least room that is Ample for an arc of that size.
func AmpleFor(size, limit int64) int64 { return 2*size + limit/4 }

// Peer is one that could hold an arc.
type Peer struct {
	ID guid.ID
	// Votes says that it has one of the arc's voters now.
	Votes bool
	Room  Room
	// Zone is empty for a peer that is a zone of its own.
	Zone string
}

// The ranks of peers. Within one, the nearer to the arc's midpoint is the better.
const (
	suitable = iota
	// A full voter gives way only to a suitable peer. Moving to another that is nearly
	// full would just start the next move.
	fullVoter
	// A scarce peer is better than a missing copy.
	lastResort
	unsuitable
)

func (p Peer) rank() int {
	switch {
	case p.Room == Ample, p.Room == Scarce && p.Votes:
		return suitable
	case p.Votes:
		return fullVoter
	case p.Room == Scarce:
		return lastResort
	}
	return unsuitable
}

// Choose returns up to r peers that should hold an arc, the nearest to its midpoint first.
// Room counts most, since a full disk stops puts today. Then each copy goes to a zone
// that has the fewest so far, and there to the nearest peer.
func Choose(arc wire.Arc, r int, peers []Peer) []guid.ID {
	midpoint := arc.Midpoint()
	chosen := make([]guid.ID, 0, r)
	zones := make([]string, 0, wire.MaxReplicas)
	better := func(a, b *Peer) bool {
		order := cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(sharing(a.Zone, zones), sharing(b.Zone, zones)))
		return order < 0 || order == 0 && midpoint.Nearer(a.ID, b.ID) < 0
	}
	for len(chosen) < r {
		var best *Peer
		for i := range peers {
			p := &peers[i]
			if p.rank() != unsuitable && !slices.Contains(chosen, p.ID) && (best == nil || better(p, best)) {
				best = p
			}
		}
		if best == nil {
			break
		}
		chosen = append(chosen, best.ID)
		zones = append(zones, best.Zone)
	}
	slices.SortFunc(chosen, midpoint.Nearer)
	return chosen
}

// sharing counts the peers, given by their zones, that would fail with one in this zone.
func sharing(zone string, zones []string) (n int) {
	for _, other := range zones {
		if zone != "" && other == zone {
			n++
		}
	}
	return n
}

// Nearest is Choose for peers that all have room, and no zone.
func Nearest(arc wire.Arc, r int, ids []guid.ID) []guid.ID {
	peers := make([]Peer, len(ids))
	for i, id := range ids {
		peers[i].ID = id
	}
	return Choose(arc, r, peers)
}
