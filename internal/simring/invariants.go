package simring

import (
	"fmt"
	"maps"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// invariants holds the replicas to Raft's rules, by what they send. A broken rule
// shows here long before it happens to spoil a history.
type invariants struct {
	leaders  map[ofGroup]uint64  // by term
	promises map[ofGroup]promise // by replica
}

// ofGroup is a term or a replica's ID, in one Raft group.
type ofGroup struct {
	arc        wire.Arc
	generation uint32
	number     uint64
}

// promise is the latest term and vote that a replica has sworn to have on its disk.
type promise struct {
	term, vote uint64
	by         guid.ID
}

// excuse forgets the promises of a peer whose disk is rolled back. The others must see
// to it that no harm comes of that.
func (in *invariants) excuse(peer guid.ID) {
	maps.DeleteFunc(in.promises, func(_ ofGroup, p promise) bool { return p.by == peer })
}

func (in *invariants) check(from guid.ID, m *wire.Raft) error {
	if len(m.Entries) > 0 {
		term := ofGroup{m.Arc, m.Generation, m.Term}
		if leader, ok := in.leaders[term]; ok && leader != m.From {
			return fmt.Errorf("arc %v has two leaders in term %d", m.Arc, m.Term)
		}
		in.leaders[term] = m.From
	}
	if m.Reject || m.Type != pb.MsgPreVote && m.Type != pb.MsgVoteResp && m.Type != pb.MsgAppResp {
		return nil
	}
	replica := ofGroup{m.Arc, m.Generation, m.From}
	old := in.promises[replica]
	switch {
	case m.Type == pb.MsgPreVote:
		// It asks about the term after its own.
		if m.Term <= old.term {
			return fmt.Errorf("replica %d of arc %v forgot term %d", m.From, m.Arc, old.term)
		}
	case m.Type == pb.MsgAppResp:
		// One with no index only tells an old leader the term, and waits for no sync.
		if m.Term > old.term && m.Index > 0 {
			in.promises[replica] = promise{m.Term, 0, from}
		}
	case m.Term == old.term && old.vote != 0 && old.vote != m.To:
		return fmt.Errorf("replica %d of arc %v forgot its vote in term %d", m.From, m.Arc, m.Term)
	case m.Term >= old.term:
		in.promises[replica] = promise{m.Term, m.To, from}
	}
	return nil
}
