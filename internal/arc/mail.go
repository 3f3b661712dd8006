package arc

import (
	"errors"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// mail is a message that waits for a paused replica.
type mail struct {
	from    guid.ID
	message wire.Message
}

const maxMail = 32

func (r *replica) member(id uint64) (wire.Member, bool) {
	if m, ok := r.desc.Members.Get(id); ok {
		return m, true
	}
	return r.members.Get(id)
}

func (r *replica) envelope(to wire.Member) wire.Envelope {
	return wire.Envelope{Arc: r.arc(), Generation: r.desc.Generation, From: r.id, To: to.ID, Life: to.Life}
}

// others visits the other members.
func (r *replica) others(visit func(wire.Member)) {
	for _, m := range r.members {
		if m.ID != r.id {
			visit(m)
		}
	}
}

func (h *Host) exactly(e *wire.Envelope) *replica {
	if r := h.holder(e.Arc.First()); r != nil && r.arc() == e.Arc && r.desc.Generation == e.Generation {
		return r
	}
	return nil
}

// deliver hands a message to the one replica that it is for.
func (h *Host) deliver(from guid.ID, e *wire.Envelope, message wire.Message) {
	if h.disk == nil || h.journal.stalled() {
		return
	}
	r := h.exactly(e)
	if r != nil && r.pauses > 0 {
		if len(r.mailbox) < maxMail {
			r.mailbox = append(r.mailbox, mail{from, message})
		}
		return
	}
	if r == nil || r.node == nil || r.id != e.To || r.life != e.Life {
		h.publish(from, h.newestIn(e.Arc)...)
		h.env.Send(from, &wire.Absent{Envelope: *e, Gone: h.gone(e)})
		return
	}
	sender, ok := r.member(e.From)
	if !ok || sender.Peer != from || sender.ID == r.id {
		// One of the two has an old list of members.
		h.publish(from, h.newestIn(e.Arc)...)
		h.env.Send(from, &wire.Absent{Envelope: *e})
		return
	}
	switch m := message.(type) {
	case *wire.Raft:
		r.receiveRaft(sender, m)
	case *wire.Nudge:
		r.nudged(sender, m)
	case *wire.SnapshotPage:
		r.receivePage(sender, m)
	case *wire.SnapshotAck:
		r.pageAcknowledged(m)
	case *wire.Digest:
		r.compareDigest(m.From, m.Index, m.Sum)
	}
}

// gone reports that the replica which e is for has been here, and is no more.
func (h *Host) gone(e *wire.Envelope) bool {
	if r := h.exactly(e); r != nil && (r.id > e.To || r.id == e.To && r.retired) {
		return true
	}
	return e.Life != h.life || h.spent(e.Arc, e.Generation, e.To)
}

// announceGone tells the other members, who may be asleep, to replace this one.
func (r *replica) announceGone() {
	r.others(func(m wire.Member) {
		e := wire.Envelope{Arc: r.arc(), Generation: r.desc.Generation, From: m.ID, To: r.id, Life: r.life}
		r.h.env.Send(m.Peer, &wire.Absent{Envelope: e, Gone: true})
	})
}

// returned handles an envelope that found no replica.
func (h *Host) returned(from guid.ID, m *wire.Absent) {
	r := h.exactly(&m.Envelope)
	if r == nil || r.node == nil || r.id != m.From {
		h.publish(from, h.newestIn(m.Arc)...)
		return
	}
	member, ok := r.member(m.To)
	switch {
	case !m.Gone || !ok || member.Peer != from:
		h.publish(from, h.newestIn(m.Arc)...)
	case r.lead != nil:
		r.lead.lose(m.To)
	case r.leader == m.To:
		r.forgetLeader()
	}
}

var errRolledBack = errors.New("its log lacks entries that it had acknowledged; if the folder was restored, start it with --restored")

func (r *replica) receiveRaft(sender wire.Member, m *wire.Raft) {
	switch m.Type {
	case pb.MsgApp, pb.MsgHeartbeat, pb.MsgTimeoutNow:
		if m.Term >= r.log.term {
			if m.Type == pb.MsgHeartbeat && m.Commit > r.log.lastIndex() {
				r.retire(errRolledBack)
				return
			}
			r.settled = m.Settled
			r.wait.heard = true
		}
	case pb.MsgPreVote:
		if !r.openToElection(sender) {
			return
		}
	case pb.MsgVote:
		r.yieldTo()
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
		r.h.peers.get(sender.Peer).setClock(m.Clock, r.h.env.Now())
		if r.lead != nil && m.Term == r.lead.term {
			r.lead.heardFrom(sender, m)
		}
	default:
		return
	}
	if m.Term == 0 {
		return // Raft would take it for one of its own
	}
	r.step(&pb.Message{
		Type: &m.Type, From: &m.From, To: &m.To, Term: &m.Term, LogTerm: &m.LogTerm, Index: &m.Index,
		Commit: &m.Commit, Reject: &m.Reject, RejectHint: &m.RejectHint, Context: m.Context, Entries: m.Entries,
	})
	if r.wait.heard {
		r.leaderSpoke()
	}
}

func (r *replica) sendRaft(m *pb.Message) {
	to, ok := r.member(m.GetTo())
	if !ok {
		return
	}
	out := &wire.Raft{
		Envelope: r.envelope(to), Type: m.GetType(), Term: m.GetTerm(), LogTerm: m.GetLogTerm(), Index: m.GetIndex(),
		Commit: m.GetCommit(), Reject: m.GetReject(), RejectHint: m.GetRejectHint(),
		Context: m.GetContext(), Entries: m.GetEntries(), Settled: r.settled,
	}
	switch out.Type {
	case pb.MsgSnap, pb.MsgApp, pb.MsgHeartbeat, pb.MsgTimeoutNow:
		if r.lead != nil && out.Term == r.lead.term {
			r.lead.send(to, out)
		}
		return
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
		out.Clock = r.h.env.Clock().UnixMilli()
	}
	r.h.env.Send(to.Peer, out)
}
