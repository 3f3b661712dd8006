package arc

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// foundingBits gives a new ring 16 arcs.
const foundingBits = 4

func joint(members wire.Members) bool {
	return slices.ContainsFunc(members, func(m wire.Member) bool { return m.Seat == wire.Incoming || m.Seat == wire.Outgoing })
}

func confState(members wire.Members) *pb.ConfState {
	cs := &pb.ConfState{AutoLeave: new(false)}
	for _, m := range members {
		if m.Seat == wire.Learner {
			cs.Learners = append(cs.Learners, m.ID)
		}
		if m.Seat == wire.Voter || m.Seat == wire.Incoming {
			cs.Voters = append(cs.Voters, m.ID)
		}
		if joint(members) && (m.Seat == wire.Voter || m.Seat == wire.Outgoing) {
			cs.VotersOutgoing = append(cs.VotersOutgoing, m.ID)
		}
	}
	return cs
}

// confChange says in Raft's terms how one list of members becomes the next.
func confChange(before, after wire.Members) *pb.ConfChangeV2 {
	cc := &pb.ConfChangeV2{}
	if joint(before) {
		return cc // an empty change leaves the joint configuration
	}
	add := func(kind pb.ConfChangeType, id uint64) {
		cc.Changes = append(cc.Changes, &pb.ConfChangeSingle{Type: &kind, NodeId: &id})
	}
	for _, m := range after {
		_, known := before.Get(m.ID)
		switch {
		case !known:
			add(pb.ConfChangeAddLearnerNode, m.ID)
		case m.Seat == wire.Incoming:
			add(pb.ConfChangeAddNode, m.ID)
		case m.Seat == wire.Outgoing:
			add(pb.ConfChangeRemoveNode, m.ID)
		}
	}
	for _, m := range before {
		if _, kept := after.Get(m.ID); !kept {
			add(pb.ConfChangeRemoveNode, m.ID)
		}
	}
	if joint(after) {
		cc.Transition = pb.ConfChangeTransitionJointExplicit.Enum()
	}
	return cc
}

func (l *leadership) proposeMembers(members wire.Members) {
	cc := confChange(l.desc.Members, members)
	cc.Context = codec.Append(nil, &proposal{kind: changeMembers, epoch: l.desc.Epoch.Index, members: members})
	l.changing = l.node.ProposeConfChange(cc) == nil
	l.stir()
}

// proposeSplit ends this group: no entry after the split's is ever applied.
func (l *leadership) proposeSplit() {
	l.splitting = l.node.Propose(codec.Append(nil, &proposal{kind: splitArc, epoch: l.desc.Epoch.Index})) == nil
	l.changing = l.splitting
	l.stir()
}

func (r *replica) applyMembers(members wire.Members) {
	old, next := r.desc, *r.desc
	if !members.Majority(func(wire.Member) bool { return true }) {
		return
	}
	next.Epoch, next.Members = r.applied, members
	next.NextID = max(next.NextID, members[len(members)-1].ID+1)
	if r.node != nil {
		r.node.ApplyConfChange(confChange(old.Members, members))
	}
	r.desc = &next
	known := r.h.directory.add(r.desc)
	if r.members = members; known.desc.Generation == next.Generation {
		r.members = known.desc.Members
	}
	if joint(old.Members) {
		r.h.emit(Moved, r.desc)
		// Until this is saved, a crash would make the arc need its old majority again.
		r.moving++
		r.h.env.After(0, func() { r.h.commit(func() { r.moving-- }) })
	}
	if l := r.lead; l != nil {
		l.syncFollowers()
		l.recentre = true
		if len(l.confirming) > 0 {
			l.askRaft()
		}
		r.h.spread(r.desc, old.Members)
	}
	if _, ok := members.Get(r.id); !ok {
		r.drop(r.desc, r.id+1)
	} else if _, ok := members.Get(r.leader); !ok {
		r.forgetLeader()
	}
}

// applySplit puts two halves in the replica's place, in one commit. Each gets the
// members, the next epoch, the version counter and the retry records.
func (r *replica) applySplit() {
	if r.arc().Bits >= wire.MaxBits || joint(r.desc.Members) {
		return
	}
	h, led := r.h, r.lead != nil
	h.emit(Split, r.desc)
	h.remove(r)
	for _, a := range r.arc().Halves() {
		d, hd := *r.desc, r.header
		d.Arc, d.Epoch, d.Splits = a, r.applied, append(slices.Clip(d.Splits), r.applied)
		hd.desc, hd.counted, hd.blind = &d, hd.counted/2, hd.blind/2
		half := h.add(hd)
		half.retries, half.history = r.retries.clone(), r.history.within(a)
		half.log.base = r.applied
		h.directory.add(&d)
		if led {
			h.spread(&d, nil)
		}
		half.startOnceSaved(func() {
			if !led {
				half.yieldTo()
				return
			}
			half.recentre = true
			half.campaign()
		})
	}
}

// Found makes the ring's first arcs, unless this peer has ever held one. Only the
// founder may call it, and only until Ready has been true once.
func (h *Host) Found() {
	if len(h.replicas) > 0 || len(h.markers) > 0 {
		return
	}
	s := h.newSpace()
	for i := range uint64(1 << foundingBits) {
		h.begin(header{space: s}, wire.ArcOf(i<<(64-foundingBits), foundingBits), 0, nil)
	}
}

// generationShift places the generation in a version, above a counter that lasts
// 20 years at 25,000 writes a second to one arc.
const generationShift = 44

// begin starts a generation of an arc, with this peer as its only member.
func (h *Host) begin(hd header, a wire.Arc, generation uint32, then func()) *replica {
	hd.id, hd.life, hd.retired = 1, h.life, false
	hd.applied = wire.Point{Index: hd.applied.Index + 1, Term: max(1, hd.applied.Term)}
	hd.version = 1 + generationVersion(generation)
	hd.desc = &wire.Descriptor{
		Arc: a, Generation: generation, Epoch: hd.applied, NextID: 2,
		Members: wire.Members{{ID: hd.id, Peer: h.self, Life: h.life}},
	}
	r := h.add(hd)
	r.log.base = hd.applied
	r.startOnceSaved(func() {
		r.campaign()
		h.spread(r.desc, nil)
		if then != nil {
			then()
		}
	})
	return r
}
