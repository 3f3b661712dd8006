package arc

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// stableAfter is how long the leaf set must rest before a healthy arc moves.
const stableAfter = time.Second

// SetReplicas changes r. The arcs that this peer leads follow, one replica at a time.
func (h *Host) SetReplicas(r int) {
	h.config.Replicas = r
	h.reviewPlacements()
}

// Replicas is r.
func (h *Host) Replicas() int { return h.config.Replicas }

// Zone is the peer's own.
func (h *Host) Zone() string { return h.config.Zone }

// place takes the step that package placement asks for.
func (l *leader) place() {
	r := l.r
	l.beginSnapshots()
	if l.changing || l.handingOver || !r.desc.Members.Majority(l.live) {
		l.setSettled(false)
		return
	}
	group := l.group()
	plan := placement.Next(group)
	l.setSettled(plan.Settled && l.h.ring.Ready())
	switch plan.Action {
	case placement.Confirm:
		l.keepAwake()
	case placement.Consult:
		for m := range r.others() {
			if !l.h.health.VitalsFresh(m.Peer) {
				l.h.health.Probe(m.Peer)
			}
		}
	case placement.AddLearner:
		l.addLearner(plan.Peer)
	case placement.Change:
		l.proposeMembers(plan.Members)
	case placement.HandOver:
		l.handOver(plan.Heir)
	case placement.Split:
		l.splitting = l.propose(&wire.Entry{Epoch: r.desc.Epoch.Index, Split: true})
		l.changing = l.splitting
	case placement.Rest:
		if !l.raiseLevel() {
			l.balance(group, plan.Wanted)
		}
	}
}

func (l *leader) setSettled(settled bool) {
	if l.r.settled != settled {
		l.r.settled = settled
		l.heartbeatSoon() // That is how the followers hear of it.
	}
}

// group gathers what the leader knows.
func (l *leader) group() *placement.Group {
	r, h := l.r, l.h
	g := &placement.Group{
		Arc: r.arc(), Replicas: h.config.Replicas, Leader: r.id, Others: r.candidates(),
		Stable: h.ring.Ready() && h.env.Now()-h.leafSetChangedAt >= stableAfter && h.health.KnowsZones(),
		Pair:   h.pair(r.desc), SplitDue: r.splitDue(),
	}
	for _, m := range r.desc.Members {
		v := h.health.Vitals(m.Peer)
		member := placement.Member{Member: m, Stopping: v.Stopping, Leaving: v.Leaving, Zone: v.Zone, Answering: true, UpToDate: true}
		fresh := m.Peer == h.self || h.health.VitalsFresh(m.Peer)
		member.Agrees = fresh && v.Replicas != 0 && int(v.Replicas) <= g.Replicas
		if v.Full {
			member.Room = placement.NoRoom
		}
		g.Members = append(g.Members, member)
	}
	l.eachProgress(func(f *follower, pr *tracker.Progress) {
		m := &g.Members[slices.Index(r.desc.Members, f.Member)]
		m.Gone = f.gone || !r.mayRunOn(f.Peer)
		m.Down, m.Overdue = h.health.Down(f.Peer), h.health.DownFor(f.Peer, h.config.ReplaceAfter)
		m.Answering = f.answered && h.health.HeardWithin(f.Peer, timing.Heartbeat)
		m.UpToDate = pr.State == tracker.StateReplicate && pr.Match >= f.goal
		// Once a copy is on its way, the room that it takes must not count against it.
		if f.awaitsSnapshot() || f.Seat == wire.Learner && pr.Match == 0 && f.outgoing == nil && !f.copied {
			m.Room = r.roomOn(f.Peer)
		}
	})
	return g
}

// candidates returns the peers in sight that are up and mean to stay.
func (r *replica) candidates() []placement.Peer {
	h := r.h
	near := r.shortlist()
	peers := make([]placement.Peer, 0, len(near))
	for _, id := range near {
		v := h.health.Vitals(id)
		if h.health.Down(id) || v.Departing() {
			continue
		}
		p := placement.Peer{ID: id, Room: placement.NoRoom, Zone: v.Zone}
		if r.mayRunOn(id) {
			p.Room = r.roomOn(id)
		}
		peers = append(peers, p)
	}
	return peers
}

// mayRunOn reports that a peer's release is not known to be too old for the arc.
func (r *replica) mayRunOn(peer guid.ID) bool {
	v := r.h.health.Vitals(peer)
	return v.Life == 0 || v.Level >= r.machine.Header().Level
}

func (r *replica) roomOn(peer guid.ID) placement.Room {
	return placement.RoomFor(r.h.health.Vitals(peer), r.machine.Header().Size.Room(), r.h.config.Limits.ArcBytes)
}

// pair reports that an arc's two voters are the whole ring.
func (h *Host) pair(d *wire.Descriptor) bool {
	return len(d.Peers()) == 2 && len(h.ring.LeafSet()) <= 1
}

func (r *replica) splitDue() bool {
	bits := r.arc().Bits
	// The bound on bits stops keys that share a position from splitting their arc for ever.
	tooLarge := r.machine.Header().Size.Room() > r.h.config.Limits.ArcBytes && bits < wire.MaxBits/2
	return tooLarge || bits < placement.Bits(r.h.ring.Size())
}

func (l *leader) addLearner(peer guid.ID) {
	// Fresh vitals give the life of its disk, and show that it is willing.
	if !l.h.health.VitalsFresh(peer) {
		l.h.health.Probe(peer)
		return
	}
	desc := l.r.desc
	learner := wire.Member{ID: desc.NextID, Peer: peer, Life: l.h.health.Vitals(peer).Life, Seat: wire.Learner}
	l.proposeMembers(append(slices.Clip(desc.Members), learner))
}

func (l *leader) proposeMembers(members wire.Members) {
	change := confChange(l.r.desc.Members, members)
	change.Context = codec.Append(nil, &wire.Entry{Epoch: l.r.desc.Epoch.Index, Members: members})
	l.changing = l.r.node.ProposeConfChange(change) == nil
	l.keepAwake()
}
