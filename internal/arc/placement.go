package arc

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// stableAfter is how long the leaf set must rest before a healthy arc moves.
	stableAfter = time.Second
	// vitalsKeep is how long a peer's vitals are good for making it a member.
	vitalsKeep  = time.Second
	arcsPerPeer = 4
)

// wantedBits returns the length of prefix that gives about four arcs a peer.
func (h *Host) wantedBits() uint8 {
	bits := uint8(foundingBits)
	for bits < wire.MaxBits && 1.5*float64(uint64(1)<<bits) < arcsPerPeer*h.ring.Size() {
		bits++
	}
	return bits
}

// spare reports whether a peer that is no member could become one.
func (h *Host) spare(id guid.ID) bool {
	return !h.peers.down(id) && !ailing(h.peers.vitalsOf(id))
}

// nearest returns the r peers nearest an arc's midpoint, of the given ones and
// the spare ones that are not barred.
func (h *Host) nearest(a wire.Arc, keep, barred []guid.ID) []guid.ID {
	for _, id := range append(slices.Clip(h.ring.LeafSet()), h.self) {
		if h.spare(id) && !slices.Contains(keep, id) && !slices.Contains(barred, id) {
			keep = append(keep, id)
		}
	}
	slices.SortFunc(keep, a.Midpoint().Nearer)
	return keep[:min(len(keep), h.config.Replicas)]
}

// layout is a leader's judgement of its members.
type layout struct {
	voters  wire.Members
	learner *wire.Member
	// unfit are the voters to replace without delay.
	unfit wire.Members
	// wanted are the peers that should hold the arc.
	wanted []guid.ID
	// upToDate are the IDs of the live members that have caught up.
	upToDate []uint64
}

func (l *leadership) survey() (lay layout) {
	h := l.h
	lay.upToDate = []uint64{l.id}
	l.progress(func(f *follower, pr *tracker.Progress) {
		if l.live(f.Member) && pr.State == tracker.StateReplicate && pr.Match >= f.goal {
			lay.upToDate = append(lay.upToDate, f.ID)
		}
	})
	// When a stopping peer would take the majority with it, the missing voters are
	// replaced at once. If none is missing, one of those that stop is.
	members := l.desc.Members
	staying := func(m wire.Member) bool { return l.live(m) && !h.peers.vitalsOf(m.Peer).Stopping }
	urgent := len(l.desc.Peers()) > 2 && !members.Majority(staying)
	pickStopper := urgent && !slices.ContainsFunc(members, func(m wire.Member) bool { return m.Seat != wire.Learner && !l.live(m) })
	var keep, barred []guid.ID
	for i, m := range members {
		if m.Seat == wire.Learner {
			lay.learner = &members[i]
			if staying(m) && h.spare(m.Peer) {
				keep = append(keep, m.Peer)
			}
			continue
		}
		lay.voters = append(lay.voters, m)
		f, p := l.follower(m.ID), h.peers.byID[m.Peer]
		switch {
		case f != nil && f.gone:
			// Its peer may hold the arc again, as a new member.
		case h.peers.vitalsOf(m.Peer).Leaving, f != nil && p != nil && p.down && (urgent || h.env.Now()-p.downAt >= h.config.ReplaceAfter):
			barred = append(barred, m.Peer)
		case pickStopper && !staying(m):
			pickStopper = false
		default:
			keep = append(keep, m.Peer)
			continue
		}
		lay.unfit = append(lay.unfit, m)
	}
	lay.wanted = h.nearest(l.arc(), keep, barred)
	return lay
}

// vacancy returns a wanted peer that has no fit voter.
func (lay *layout) vacancy() (guid.ID, bool) {
	for _, id := range lay.wanted {
		if !slices.ContainsFunc(lay.voters, func(m wire.Member) bool { return m.Peer == id && !slices.Contains(lay.unfit, m) }) {
			return id, true
		}
	}
	return guid.ID{}, false
}

// place takes the next step towards r up-to-date voters on the peers nearest the
// midpoint: learner, snapshot, joint consensus, and leaving that.
func (l *leadership) place() {
	h := l.h
	if l.changing || l.handingOver || !l.desc.Members.Majority(l.live) {
		l.setSettled(false)
		return
	}
	lay := l.survey()
	newcomer, vacant := lay.vacancy()
	healthy := !joint(l.desc.Members) && lay.learner == nil && len(lay.unfit) == 0 && len(lay.upToDate) == len(lay.voters)
	l.setSettled(healthy && !vacant && !l.splitDue() && h.ring.Ready())
	stable := h.ring.Ready() && h.env.Now()-h.viewChanged >= stableAfter
	switch {
	case joint(l.desc.Members):
		l.leaveJoint(&lay)
	case h.departure.begun() && l.handOver(&lay, l.staying):
	case lay.learner != nil:
		l.promote(&lay)
	case vacant && (stable || len(lay.unfit) > 0 || len(lay.voters) < h.config.Replicas):
		l.addLearner(newcomer)
	case l.shrink(&lay):
	case !healthy:
	case l.splitDue():
		if stable {
			l.proposeSplit()
		}
	case l.blind > 0 && l.counted+l.blind > 2*h.config.Limits.ArcBytes:
		l.proposeScrub() // which measures the arc
	case !vacant:
		l.balance(&lay)
	}
}

func (l *leadership) setSettled(settled bool) {
	if l.settled != settled {
		l.settled = settled
		l.rouse()
	}
}

func (r *replica) splitDue() bool {
	bits := r.arc().Bits
	return bits < r.h.wantedBits() || r.counted > r.h.config.Limits.ArcBytes && bits < wire.MaxBits/2
}

func (l *leadership) addLearner(id guid.ID) {
	h := l.h
	// Fresh vitals give the life of its disk, and show that it is willing.
	if p := h.peers.get(id); p.vitals.Life == 0 || h.env.Now()-p.vitalsAt > vitalsKeep {
		h.peers.probe(id)
		return
	}
	learner := wire.Member{ID: l.desc.NextID, Peer: id, Life: h.peers.vitalsOf(id).Life, Seat: wire.Learner}
	l.proposeMembers(append(slices.Clip(l.desc.Members), learner))
}

// promote makes a learner that has caught up a voter, in place of the worst one.
func (l *leadership) promote(lay *layout) {
	learner := *lay.learner
	if !l.staying(learner) || !slices.Contains(lay.wanted, learner.Peer) {
		l.proposeMembers(lay.voters)
		return
	}
	if !slices.Contains(lay.upToDate, learner.ID) {
		return
	}
	var out uint64
	if i := slices.IndexFunc(lay.voters, func(m wire.Member) bool { return m.Peer == learner.Peer }); i >= 0 {
		out = lay.voters[i].ID
	} else if len(lay.voters) >= l.h.config.Replicas || len(lay.unfit) > 0 {
		worst := lay.unfit
		if len(worst) == 0 {
			worst = lay.voters
		}
		mid := l.arc().Midpoint()
		out = slices.MaxFunc(worst, func(a, b wire.Member) int { return mid.Nearer(a.Peer, b.Peer) }).ID
	}
	l.enterJoint(learner.ID, out)
}

// enterJoint starts a change of voters, if both sides have a live majority.
func (l *leadership) enterJoint(in, out uint64) bool {
	members := slices.Clone(l.desc.Members)
	for i := range members {
		switch members[i].ID {
		case in:
			members[i].Seat = wire.Incoming
		case out:
			members[i].Seat = wire.Outgoing
		}
	}
	// A joint configuration that cannot commit is stuck, so an old belief will not do.
	if l.stir(); members.Majority(func(m wire.Member) bool {
		f := l.follower(m.ID)
		return f == nil || l.live(m) && f.answered && l.h.peers.heardWithin(m.Peer, heartbeat)
	}) {
		l.proposeMembers(members)
	}
	return l.changing
}

func (l *leadership) leaveJoint(lay *layout) {
	var members wire.Members
	for _, m := range l.desc.Members {
		if m.Seat == wire.Outgoing {
			if m.ID == l.id {
				_ = l.handOver(lay, l.staying) || l.handOver(lay, l.live)
				return
			}
			continue
		}
		if m.Seat == wire.Incoming {
			m.Seat = wire.Voter
		}
		members = append(members, m)
	}
	l.proposeMembers(members)
}

// shrink lets a voter go with no successor. No time-out leads here: only a peer
// that leaves, or the stopping one in a ring of two.
func (l *leadership) shrink(lay *layout) bool {
	for _, m := range lay.voters {
		v := l.h.peers.vitalsOf(m.Peer)
		stepsOut := v.Stopping && l.live(m) && l.h.pair(l.desc) && slices.ContainsFunc(lay.voters, l.staying)
		if (v.Leaving || stepsOut) && len(lay.voters) > 1 && l.enterJoint(0, m.ID) {
			return true
		}
	}
	return false
}

// pair reports that an arc's two voters are the whole ring.
func (h *Host) pair(d *wire.Descriptor) bool {
	return len(d.Peers()) == 2 && len(h.ring.LeafSet()) <= 1
}

func (l *leadership) staying(m wire.Member) bool {
	v := l.h.peers.vitalsOf(m.Peer)
	return l.live(m) && !v.Stopping && !v.Leaving
}
