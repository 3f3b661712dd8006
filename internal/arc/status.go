package arc

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Ready reports that the peer serves requests, and that any arc which it has
// founded is safe on its disk.
func (h *Host) Ready() bool {
	return h.ring.Ready() && !slices.ContainsFunc(h.replicas, func(r *replica) bool {
		return r.pauses > 0 && r.desc.Epoch.Index == 1 && !r.retired
	})
}

// Settled reports that this peer holds the arcs that it should, each with all
// its replicas up to date on the right live peers.
func (h *Host) Settled() bool {
	if !h.Ready() || h.disk == nil {
		return h.Ready()
	}
	for _, r := range h.replicas {
		voters := r.desc.Peers()
		if r.node == nil || r.blank() || r.leader == 0 || !r.settled || len(voters) != len(r.desc.Members) ||
			len(h.missing(r.desc)) > 0 || !h.placed(r.desc) {
			return false
		}
	}
	// An arc that should be here, and is not yet, counts too.
	if h.directory.lookup(h.self.Hi) == nil {
		return false
	}
	return !slices.ContainsFunc(h.directory.list, func(route *route) bool {
		a := route.desc.Arc
		return len(h.overlapping(a)) == 0 && h.directory.lookup(a.First()) == route && h.directory.lookup(a.Last()) == route &&
			h.shouldHold(a)
	})
}

// shouldHold reports that this peer is surely among the r nearest to an arc. It
// cannot be sure if they reach to the edge of its leaf set.
func (h *Host) shouldHold(a wire.Arc) bool {
	near, nearest := h.ring.LeafSet(), h.nearest(a, nil, nil)
	if n := len(near); n > 1 && h.ring.Size() != float64(n+1) && (slices.Contains(nearest, near[n/2-1]) || slices.Contains(nearest, near[n/2])) {
		return false
	}
	return slices.Contains(nearest, h.self)
}

// placed reports that this peer knows of no better voters for an arc.
func (h *Host) placed(d *wire.Descriptor) bool {
	voters := d.Peers()
	return !slices.ContainsFunc(h.nearest(d.Arc, d.Peers(), nil), func(id guid.ID) bool { return !slices.Contains(voters, id) })
}

// Copies reports on the replicas here.
func (h *Host) Copies() []wire.Copy {
	var copies []wire.Copy
	for _, r := range h.replicas {
		if r.pauses > 0 && r.desc.Epoch == r.applied && len(r.desc.Splits) == 0 {
			continue // a new generation is nobody's business until it is safe
		}
		leader, _ := r.member(r.leader)
		copies = append(copies, wire.Copy{
			Descriptor: *r.desc, ID: r.id, Leader: leader.Peer, Leading: r.lead != nil,
			Retired: r.retired, Blank: r.blank(), Bytes: max(0, r.counted+r.blind), Last: r.log.point(r.log.lastIndex()),
		})
	}
	return copies
}

// Locate finds the descriptor of the arc that holds a position.
func (h *Host) Locate(pos uint64, done func(d wire.Descriptor, ok bool)) {
	// Any answer from the leader brings this peer's route up to date. Without one,
	// the last known descriptor is still worth showing.
	h.Do(wire.Op{Op: kv.Op{Kind: wire.Poll}, From: pos}, func(wire.Result) {
		if route := h.directory.lookup(pos); route != nil {
			done(*route.desc, true)
		} else {
			done(wire.Descriptor{}, false)
		}
	})
}
