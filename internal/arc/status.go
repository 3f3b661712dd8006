package arc

import (
	"fmt"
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
func (h *Host) Settled() bool { return h.Unsettled() == "" }

// Unsettled says why the peer is not Settled.
func (h *Host) Unsettled() string {
	switch {
	case !h.Ready():
		return "the peer is not ready"
	case h.disk == nil:
		return ""
	case h.departure.leaving:
		return "the peer is leaving"
	case h.directory.lookup(h.self.Hi) == nil:
		return "the peer has not heard of its arcs yet"
	}
	for _, r := range h.replicas {
		if why := r.unsettled(); why != "" {
			return fmt.Sprintf("arc %v %s", r.arc(), why)
		}
	}
	for _, route := range h.directory.list {
		a := route.desc.Arc
		if len(h.overlapping(a)) == 0 && h.directory.lookup(a.First()) == route && h.directory.lookup(a.Last()) == route && h.shouldHold(a) {
			return fmt.Sprintf("arc %v has yet to move here", a)
		}
	}
	return ""
}

func (r *replica) unsettled() string {
	switch {
	case r.node == nil || r.blank():
		return "is waiting for a copy"
	case len(r.h.missing(r.desc)) > 0:
		return "has a replica on a peer that is down"
	case r.leader == 0:
		return "has no leader"
	case r.moving > 0 || r.inMotion():
		return "is moving"
	case !r.settled:
		return "has a replica that is catching up"
	}
	return ""
}

// shouldHold reports that this peer is surely among the r nearest to an arc.
func (h *Host) shouldHold(a wire.Arc) bool {
	nearest := h.nearest(a, nil, nil)
	return slices.Contains(nearest, h.self) && !h.atEdge(nearest)
}

// atEdge reports that some of the peers are at an edge of the leaf set, beyond
// which there may be better ones.
func (h *Host) atEdge(peers []guid.ID) bool {
	near := h.ring.LeafSet()
	n := len(near)
	if n < 2 || !slices.Contains(peers, near[n/2-1]) && !slices.Contains(peers, near[n/2]) {
		return false
	}
	_, wholeRing := h.ring.Root(near[n/2-1].Add(guid.ID{Lo: 1}))
	return !wholeRing
}

// inMotion reports that the arc is changing its voters, or that this peer knows of
// better ones.
func (r *replica) inMotion() bool {
	voters := r.desc.Peers()
	return len(voters) != len(r.desc.Members) || joint(r.desc.Members) ||
		slices.ContainsFunc(r.h.nearest(r.arc(), r.desc.Peers(), nil), func(id guid.ID) bool { return !slices.Contains(voters, id) })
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
