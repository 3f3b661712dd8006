package arc

import (
	"io"
	"log"
	"math"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
)

// keepBytes is the memory for entries above which a follower that lags is left to catch
// up by a snapshot.
const keepBytes = 48 << 20

func newNode(r *replica) (*raft.RawNode, error) {
	return raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: storage{journal.Storage{Log: r.log}, r}, Applied: r.applied.Index, Logger: silent,
		// Only leaders are ticked, once a heartbeat. Elections are ours to start, so the
		// election tick just ends a hand-over that hangs.
		HeartbeatTick: 1, ElectionTick: int(electionTimeout / timing.Heartbeat),
		MaxSizePerMsg: machine.MaxCost, MaxCommittedSizePerReady: 8 << 20,
		MaxInflightMsgs: 1024, MaxInflightBytes: 4 << 20,
		AsyncStorageWrites: true, PreVote: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
	})
}

// silentLogger panics where the library's default logger would, and prints nothing.
type silentLogger struct{ *raft.DefaultLogger }

func (silentLogger) Infof(string, ...any) {}

var silent = silentLogger{&raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}}

// storage shows a replica to the library.
type storage struct {
	journal.Storage
	r *replica
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	hard := &pb.HardState{Term: new(s.Log.Term), Vote: new(s.Log.Vote), Commit: new(s.Log.Commit)}
	if s.r.blank() {
		return hard, confState(nil), nil // It may vote, but not stand.
	}
	return hard, confState(s.r.desc.Members), nil
}

// Snapshot only makes Raft ask for one. Its pages travel outside Raft.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(s.r.applied.Index), Term: new(s.r.applied.Term)}}, nil
}

// schedule asks for a call of advance at the next Flush.
func (r *replica) schedule() {
	if !r.scheduled {
		r.scheduled = true
		r.h.scheduled = append(r.h.scheduled, r)
	}
}

// advance does all that Raft has ready. Any step may stop or restart the replica, after
// which nothing that the old node has said may be used.
func (r *replica) advance() {
	for node := r.node; node != nil; node = r.node {
		if r.lead != nil {
			r.lead.work()
		}
		if r.node != node {
			continue
		}
		if !node.HasReady() {
			r.compactLog()
			break
		}
		var ready raft.Ready
		err := catchPanic(func() error {
			ready = node.Ready()
			return nil
		})
		if err != nil {
			r.halt(err)
			break
		}
		r.handle(node, &ready)
	}
	r.scheduled = false
}

func (r *replica) handle(node *raft.RawNode, ready *raft.Ready) {
	newTerm := r.lead != nil && ready.HardState != nil && ready.GetTerm() != r.lead.term
	if ready.SoftState != nil || newTerm {
		r.roleChanged()
	}
	for _, m := range ready.Messages {
		switch {
		case r.node != node:
			return
		case m.GetTo() == raft.LocalAppendThread:
			r.log.Save(m, func() { r.respond(node, m.GetResponses()) })
		case m.GetTo() == raft.LocalApplyThread:
			r.apply(m.GetEntries())
			r.respond(node, m.GetResponses())
		default:
			r.sendRaft(m)
		}
	}
	if r.lead != nil {
		r.lead.confirmReads(ready.ReadStates)
	}
}

// respond delivers what Raft had to hold back until a write or an apply was done.
func (r *replica) respond(node *raft.RawNode, messages []*pb.Message) {
	for _, m := range messages {
		switch {
		case r.node != node:
			return
		case m.GetTo() == r.id:
			r.step(m)
		default:
			r.sendRaft(m)
		}
	}
}

func (r *replica) step(m *pb.Message) {
	err := catchPanic(func() error {
		_ = r.node.Step(m) // It fails only for a sender that is no member.
		return nil
	})
	if err != nil {
		// The library panics on some malformed messages. All that the replica has promised
		// is in its log, so it can start again from there.
		r.h.config.Logger.Error("Raft refused a message", "arc", r.arc().String(), "type", m.GetType().String(), "cause", err)
		r.start()
	}
	r.schedule()
}

// roleChanged follows a change of Raft's role or leader.
func (r *replica) roleChanged() {
	status := r.node.BasicStatus()
	leading := status.RaftState == raft.StateLeader
	r.follow(status.Lead)
	if r.lead != nil && (!leading || status.GetTerm() != r.lead.term) {
		r.resign()
	}
	switch {
	case leading && r.lead == nil:
		r.takeLead(status.GetTerm())
	case status.RaftState == raft.StateCandidate:
		r.election.awaitCandidate() // The votes are on their way to the voters' disks.
	case status.Lead == 0:
		r.settled = false
		r.election.awaitLeader()
	}
}

func (r *replica) follow(leader uint64) {
	if r.leader == leader {
		return
	}
	r.leader = leader
	if m, ok := r.member(leader); ok {
		r.h.client.LeaderIs(r.arc(), m.Peer)
	}
}

// compactLog drops applied entries, but not those that a live follower still needs.
func (r *replica) compactLog() {
	if !r.log.Oversized() {
		return
	}
	needed := uint64(math.MaxUint64)
	if l := r.lead; l != nil && r.h.journal.Retained() < keepBytes {
		l.eachProgress(func(f *follower, pr *tracker.Progress) {
			if l.live(f.Member) {
				needed = min(needed, max(pr.Match, pr.PendingSnapshot))
			}
		})
	}
	r.log.Compact(needed)
}
