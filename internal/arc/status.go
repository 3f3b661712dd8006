package arc

import (
	"fmt"
	"iter"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Ready reports that the peer serves requests, and that any arc which it has founded is
// safe on its disk.
func (h *Host) Ready() bool {
	founding := func(r *replica) bool { return r.pauses > 0 && r.desc.Epoch.Index == 1 && !r.retired }
	return h.ring.Ready() && !slices.ContainsFunc(h.replicas, founding)
}

// Level is the highest feature level that this peer supports.
func (h *Host) Level() wire.Level { return h.config.Level }

// Settled reports that this peer holds the arcs that it should, each with all its
// replicas up to date on the right live peers.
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
	case h.directory.Lookup(h.self.Hi) == nil:
		return "the peer has not heard of its arcs yet"
	}
	for _, r := range h.replicas {
		if why := r.unsettled(); why != "" {
			return fmt.Sprintf("arc %v %s", r.arc(), why)
		}
	}
	for d := range h.awaitedArcs() {
		return fmt.Sprintf("arc %v has yet to move here", d.Arc)
	}
	return ""
}

// awaitedArcs yields the arcs that this peer should hold, and does not.
func (h *Host) awaitedArcs() iter.Seq[*wire.Descriptor] {
	return func(yield func(*wire.Descriptor) bool) {
		sight := len(h.ring.LeafSet()) / 2
		if h.seesWholeRing() {
			sight = wire.MaxPeerList
		}
		for d := range h.directory.Near(sight) {
			if len(h.replicas.overlapping(d.Arc)) == 0 && h.shouldHold(d.Arc) && !yield(d) {
				return
			}
		}
	}
}

func (r *replica) unsettled() string {
	switch {
	case r.halted != nil && !r.retired:
		return "has stopped here: " + remedy(r.halted)
	case r.node == nil || r.blank():
		return "is waiting for a copy"
	case len(r.h.health.Missing(r.desc)) > 0:
		return "has a replica on a peer that is down"
	case r.leader == 0:
		return "has no leader"
	case r.unsavedMoves > 0 || r.inMotion():
		return "is moving"
	}
	if why := r.lacksCopy(); why != "" {
		return "lacks a copy, because " + why
	}
	if !r.settled {
		return "has a replica that is catching up"
	}
	return ""
}

// lacksCopy names a peer that cannot take a copy which the arc needs.
func (r *replica) lacksCopy() string {
	voters := r.desc.Peers()
	if len(voters) >= r.h.config.Replicas {
		return ""
	}
	for _, p := range r.candidates() {
		switch {
		case slices.Contains(voters, p.ID):
		case !r.mayRunOn(p.ID):
			return fmt.Sprintf("peer %s runs an older release: upgrade it", p.ID.Short())
		default:
			return fmt.Sprintf("peer %s has no room for it: free some there, or add a peer", p.ID.Short())
		}
	}
	return ""
}

// inMotion reports that the arc is changing its voters, or that this peer knows of better ones.
func (r *replica) inMotion() bool {
	voters := r.desc.Peers()
	if len(voters) != len(r.desc.Members) || len(voters) > r.h.config.Replicas || r.desc.Members.Joint() {
		return true
	}
	isVoter := func(id guid.ID) bool { return slices.Contains(voters, id) }
	peers := slices.DeleteFunc(r.candidates(), func(p placement.Peer) bool { return isVoter(p.ID) })
	for _, id := range voters {
		v := r.h.health.Vitals(id)
		voter := placement.Peer{ID: id, Votes: true, Zone: v.Zone}
		if v.Full {
			voter.Room = placement.NoRoom
		}
		peers = append(peers, voter)
	}
	wanted := placement.Choose(r.arc(), r.h.config.Replicas, peers)
	better := slices.DeleteFunc(wanted, isVoter)
	if len(better) == 0 || r.lead != nil || r.h.seesWholeRing() {
		return len(better) > 0
	}
	// The leader may not see a peer that is wanted only for its zone or its room.
	return slices.ContainsFunc(better, func(id guid.ID) bool { return r.h.amongNearest(r.arc(), id) })
}

// shouldHold reports that this peer is surely wanted by an arc, whatever that arc's size
// and level may be.
func (h *Host) shouldHold(a wire.Arc) bool {
	if own := h.health.Vitals(h.self); own.Full || own.Room != 0 || own.Departing() || h.health.Outdated() {
		return false
	}
	absent := func(id guid.ID) bool { return h.health.Down(id) || h.health.Vitals(id).Departing() }
	peers := slices.DeleteFunc(append(slices.Clone(h.ring.LeafSet()), h.self), absent)
	sure := h.config.Replicas
	if h.health.Zoned() {
		sure = 1 // Whether the others are depends on the zones of voters that may be out of sight.
	}
	nearest := placement.Nearest(a, sure, peers)
	return slices.Contains(nearest, h.self) && !h.atEdge(nearest)
}

// Copies reports on the replicas and the backups here.
func (h *Host) Copies() []wire.Copy {
	var copies []wire.Copy
	for _, r := range slices.Concat(h.replicas, h.backups.list) {
		if r.pauses > 0 && r.desc.Epoch == r.applied && len(r.desc.Splits) == 0 {
			continue // A new generation is nobody's business until it is safe.
		}
		copies = append(copies, r.report())
	}
	return copies
}

func (r *replica) report() wire.Copy {
	leader, _ := r.member(r.leader)
	m := r.machine.Header()
	c := wire.Copy{
		Descriptor: *r.desc, ID: r.id, Leader: leader.Peer, Leading: r.lead != nil,
		Retired: r.retired, Blank: r.blank(), Halted: permanent(r.halted),
		Bytes: max(0, m.Size.Bytes), Level: m.Level, Last: r.applied,
	}
	if r.log != nil {
		c.Last = r.log.Last()
	}
	return c
}

// Locate finds the descriptor of the arc that holds a position.
func (h *Host) Locate(position uint64, done func(d wire.Descriptor, ok bool)) {
	// Any answer from the leader brings this peer's route up to date. Without one, the
	// last known descriptor is still worth showing.
	h.Do(wire.Op{Op: kv.Op{Kind: wire.Poll}, From: position}, func(wire.Result) {
		if route := h.directory.Lookup(position); route != nil {
			done(*route.Descriptor, true)
		} else {
			done(wire.Descriptor{}, false)
		}
	})
}
