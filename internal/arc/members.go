package arc

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/wire"
)

func confState(members wire.Members) *pb.ConfState {
	cs := &pb.ConfState{AutoLeave: new(false)}
	for _, m := range members {
		if m.Seat == wire.Learner {
			cs.Learners = append(cs.Learners, m.ID)
		}
		if m.Seat == wire.Voter || m.Seat == wire.Incoming {
			cs.Voters = append(cs.Voters, m.ID)
		}
		if members.Joint() && (m.Seat == wire.Voter || m.Seat == wire.Outgoing) {
			cs.VotersOutgoing = append(cs.VotersOutgoing, m.ID)
		}
	}
	return cs
}

// confChange says in Raft's terms how one list of members becomes the next.
func confChange(before, after wire.Members) *pb.ConfChangeV2 {
	cc := &pb.ConfChangeV2{}
	if before.Joint() {
		return cc // An empty change leaves the joint configuration.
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
	if after.Joint() {
		cc.Transition = pb.ConfChangeTransitionJointExplicit.Enum()
	}
	return cc
}

// applyMembers makes the descriptor of the entry that was just applied.
func (r *replica) applyMembers(members wire.Members) {
	if !members.Viable() {
		return
	}
	h, old, next := r.h, r.desc, *r.desc
	next.Epoch, next.Members = r.applied, members
	next.NextID = max(next.NextID, members[len(members)-1].ID+1)
	r.desc = &next
	r.members = h.newestMembers(r.desc)
	if r.node != nil {
		err := catchPanic(func() error {
			r.node.ApplyConfChange(confChange(old.Members, members))
			return nil
		})
		if err != nil {
			r.halt(err)
		}
	}
	if old.Members.Joint() {
		h.emit(Moved, r.desc)
		// Until this is saved, a crash would make the arc need its old majority again.
		r.unsavedMoves++
		h.state.commitAfterEvent(func() { r.unsavedMoves-- })
	}
	if r.lead != nil {
		r.lead.membersChanged()
		h.directory.Spread(r.desc, old.Members)
	}
	if _, stays := members.Get(r.id); !stays {
		r.drop(r.desc, r.id+1)
	} else if _, leaderStays := members.Get(r.leader); !leaderStays {
		r.election.forgetLeader()
	}
}

// newestMembers notes a descriptor, and returns the newest members known of its group.
func (h *Host) newestMembers(d *wire.Descriptor) wire.Members {
	h.directory.Add(d)
	if newest := h.directory.Get(d.Arc).Descriptor; newest.Generation == d.Generation {
		return newest.Members
	}
	return d.Members
}

// applySplit puts two halves in the replica's place, in one commit. No entry after the
// split's is ever applied.
func (r *replica) applySplit() {
	if r.arc().Bits >= wire.MaxBits || r.desc.Members.Joint() {
		return
	}
	h, led := r.h, r.lead != nil
	h.emit(Split, r.desc)
	r.close()
	for _, m := range r.machine.Split() {
		desc, hd := *r.desc, r.header
		desc.Arc, desc.Epoch = m.Region().Arc, r.applied
		desc.Splits = append(slices.Clip(desc.Splits), r.applied)
		hd.desc = &desc
		half := h.add(hd, m)
		h.directory.Add(&desc)
		if !led {
			half.startOnceSaved(half.election.awaitCandidate)
			continue
		}
		h.directory.Spread(&desc, nil)
		half.leadFromMidpoint = true
		half.startOnceSaved(half.election.campaign)
	}
	h.upkeep.measureNext()
}
