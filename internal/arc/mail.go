package arc

import (
	"iter"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// mail is a message that waits for a paused replica.
type mail struct {
	from    guid.ID
	message wire.Addressed
}

const maxMail = 32

func (r *replica) member(id uint64) (wire.Member, bool) {
	if m, ok := r.desc.Members.Get(id); ok {
		return m, true
	}
	return r.members.Get(id)
}

// others yields the other members.
func (r *replica) others() iter.Seq[wire.Member] {
	return func(yield func(wire.Member) bool) {
		for _, m := range r.members {
			if m.ID != r.id && !yield(m) {
				return
			}
		}
	}
}

// send fills in a message's envelope at the last moment, since its mark must not be
// older than that of anything sent before.
func (r *replica) send(to wire.Member, m wire.Addressed) {
	mark, _ := r.h.journal.Mark()
	*m.Address() = wire.Envelope{Arc: r.arc(), Generation: r.desc.Generation, From: r.id, To: to.ID, Life: to.Life, Mark: mark}
	r.h.env.Send(to.Peer, m)
}

// deliver hands a message to the one replica that it is for.
func (h *Host) deliver(from guid.ID, message wire.Addressed) {
	e := message.Address()
	r := h.replicas.exactly(e)
	if r != nil && r.pauses > 0 {
		if len(r.mailbox) < maxMail {
			r.mailbox = append(r.mailbox, mail{from, message})
		}
		return
	}
	if r == nil || r.node == nil || r.id != e.To || r.life != e.Life {
		h.sendBack(from, e, h.gone(e))
		return
	}
	sender, ok := r.member(e.From)
	if !ok || sender.Peer != from || sender.ID == r.id {
		h.sendBack(from, e, false) // One of the two has an old list of members.
		return
	}
	switch m := message.(type) {
	case *wire.Raft:
		r.receiveRaft(sender, m)
	case *wire.Nudge:
		r.election.nudged(sender, m)
	case *wire.SnapshotPage:
		r.receivePage(sender, m)
	case *wire.SnapshotAck:
		if r.lead != nil {
			r.lead.pageAcknowledged(m)
		}
	case *wire.Digest:
		r.compareDigest(m.From, m.Index, m.Sum)
	}
}

func (h *Host) sendBack(to guid.ID, e *wire.Envelope, gone bool) {
	h.directory.Publish(to, h.newestIn(e.Arc)...)
	h.env.Send(to, &wire.Absent{Envelope: *e, Gone: gone})
}

// gone reports that the replica which e is for has been here, and is no more.
func (h *Host) gone(e *wire.Envelope) bool {
	if r := h.replicas.exactly(e); r != nil && (r.id > e.To || r.id == e.To && r.retired) {
		return true
	}
	return e.Life != h.life || h.markers.spent(e.Arc, e.Generation, e.To)
}

// announceGone tells the other members, who may be asleep, to replace this one.
func (r *replica) announceGone() {
	for m := range r.others() {
		e := wire.Envelope{Arc: r.arc(), Generation: r.desc.Generation, From: m.ID, To: r.id, Life: r.life}
		r.h.env.Send(m.Peer, &wire.Absent{Envelope: e, Gone: true})
	}
}

// returned handles an envelope that found no replica.
func (h *Host) returned(from guid.ID, m *wire.Absent) {
	r := h.replicas.exactly(&m.Envelope)
	if r == nil || r.node == nil || r.id != m.From {
		h.directory.Publish(from, h.newestIn(m.Arc)...)
		return
	}
	member, ok := r.member(m.To)
	switch {
	case !m.Gone || !ok || member.Peer != from:
		h.directory.Publish(from, h.newestIn(m.Arc)...)
	case r.lead != nil:
		r.lead.followerGone(m.To)
	case r.leader == m.To:
		r.election.forgetLeader()
	}
}

// fromLeader and isResponse sort the kinds of message that travel between replicas.
func fromLeader(t pb.MessageType) bool {
	return t == pb.MsgApp || t == pb.MsgHeartbeat || t == pb.MsgTimeoutNow
}

func isResponse(t pb.MessageType) bool {
	return t == pb.MsgAppResp || t == pb.MsgHeartbeatResp || t == pb.MsgVoteResp || t == pb.MsgPreVoteResp
}

func (r *replica) receiveRaft(sender wire.Member, m *wire.Raft) {
	if !isResponse(m.Type) {
		r.h.health.NoteStamp(sender.Peer, m.Stamp)
	}
	leaderSpeaks := fromLeader(m.Type) && m.Term >= r.log.Term
	switch {
	case m.Term == 0:
		return // Raft would take it for one of its own.
	case leaderSpeaks && m.Type == pb.MsgHeartbeat && m.Commit > r.log.Last().Index:
		// A heartbeat commits only what this replica has acknowledged.
		r.h.rolledBack(sender.Peer)
		return
	case leaderSpeaks:
		r.settled = m.Settled
	case fromLeader(m.Type):
		// Raft tells a leader of an old term that it is one.
	case m.Type == pb.MsgPreVote:
		if !r.election.backs(sender) {
			return
		}
	case m.Type == pb.MsgVote:
		r.election.awaitCandidate()
	case isResponse(m.Type):
		r.h.health.SetClock(sender.Peer, m.Clock, m.Stamp)
		if r.lead != nil && m.Term == r.lead.term {
			r.lead.heardFrom(sender, m)
		}
	default:
		return
	}
	r.step(&pb.Message{
		Type: &m.Type, From: &m.From, To: &m.To, Term: &m.Term, LogTerm: &m.LogTerm, Index: &m.Index,
		Commit: &m.Commit, Reject: &m.Reject, RejectHint: &m.RejectHint, Context: m.Context, Entries: m.Entries,
	})
	if leaderSpeaks {
		r.election.leaderSpoke()
	}
}

func (r *replica) sendRaft(m *pb.Message) {
	to, ok := r.member(m.GetTo())
	if !ok {
		return
	}
	out := &wire.Raft{
		Type: m.GetType(), Term: m.GetTerm(), LogTerm: m.GetLogTerm(), Index: m.GetIndex(),
		Commit: m.GetCommit(), Reject: m.GetReject(), RejectHint: m.GetRejectHint(),
		Context: m.GetContext(), Entries: m.GetEntries(), Settled: r.settled, Stamp: r.h.health.Stamp(),
	}
	if fromLeader(out.Type) || out.Type == pb.MsgSnap {
		if r.lead != nil && out.Term == r.lead.term {
			r.lead.sendOrHold(to.ID, out)
		}
		return
	}
	if isResponse(out.Type) {
		out.Clock, out.Stamp = wire.Millis(r.h.env.Clock().UnixMilli()), r.h.health.Echo(to.Peer)
	}
	r.send(to, out)
}
