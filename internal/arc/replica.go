package arc

import (
	"fmt"
	"io"
	"log"
	"runtime/debug"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// replica is this peer's copy of one arc.
type replica struct {
	h *Host
	header
	retries retries
	log     raftLog
	// members is the newest list known, which may be ahead of the log.
	members wire.Members

	node   *raft.RawNode // nil while paused, retired or closed
	leader uint64        // 0 if unknown
	lead   *leadership   // nil unless it leads
	wait   waiting
	// settled is the leader's last word on the arc's health.
	settled bool
	awake   bool

	// pauses counts the commits that must be synced before it may run again.
	pauses int
	// moving counts the changes of voters that are applied but not yet saved.
	moving  int
	mailbox []mail

	// applying is the entry that is being applied, as the shared log has it.
	applying store.Part

	history  history
	expiry   expiry
	incoming *incoming
	scrub    *scrub

	scrubbedAt time.Duration
	// recentre asks for the voter nearest the midpoint to lead.
	recentre bool

	busy, unsaved, closed bool
	// based says that the shared log knows where this run's Raft log starts.
	based    bool
	unsynced bool
	awaited  int
	// outgrows is the index that it must apply before the old segments may go.
	outgrows uint64
}

func (r *replica) arc() wire.Arc { return r.desc.Arc }

// blank reports that the replica has had no data yet.
func (r *replica) blank() bool { return r.applied.Index == 0 }

// quiet panics where the library's default logger would, and prints nothing.
var quiet = &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}

// start runs the replica from its header and its log, as a follower.
func (r *replica) start() {
	r.stop()
	l := &r.log
	r.editLog(func() { l.rebase(r.applied) })
	if l.term < r.applied.Term {
		l.term, l.vote = r.applied.Term, 0
	}
	l.commit = min(max(l.commit, r.applied.Index), l.lastIndex())
	r.based = false
	r.h.directory.add(r.desc)
	if r.retired {
		r.announceGone()
		return
	}
	node, err := raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: storage{r}, Applied: r.applied.Index, Logger: quiet,
		// Only leaders are ticked, once a heartbeat. Elections are ours to start,
		// so the election tick just ends a hand-over that hangs.
		HeartbeatTick: 1, ElectionTick: int(electionTimeout / heartbeat),
		MaxSizePerMsg: maxEntryBytes, MaxCommittedSizePerReady: 8 << 20,
		MaxInflightMsgs: 1024, MaxInflightBytes: 4 << 20,
		AsyncStorageWrites: true, PreVote: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
	})
	if err != nil {
		r.retire(err)
		return
	}
	r.node = node
	r.lostLeader()
	r.touch()
}

// stop takes the replica out of Raft until the next start.
func (r *replica) stop() {
	r.node, r.leader, r.settled = nil, 0, false
	r.resign()
	r.redirectParked()
}

// startOnceSaved keeps the replica out of Raft until its header is safe, so that
// it never votes or acknowledges as something that a crash could undo.
func (r *replica) startOnceSaved(then func()) {
	r.stop()
	r.pauses++
	r.changed()
	r.h.env.After(0, func() { // later, so that both halves of a split share a commit
		r.h.commit(func() {
			if r.pauses--; r.pauses > 0 || r.closed {
				return
			}
			r.start()
			if then != nil && r.node != nil {
				then()
			}
			mailbox := r.mailbox
			r.mailbox = nil
			for _, m := range mailbox {
				r.h.Receive(m.from, m.message)
			}
		})
	})
}

// retire gives up the replica's vote for good. The leader will replace it.
func (r *replica) retire(cause error) {
	if r.retired || r.closed {
		return
	}
	r.h.config.Logger.Error("a replica retires, and will be copied again from the others", "arc", r.arc().String(), "cause", cause)
	r.retired = true
	r.h.emit(Retired, r.desc)
	r.startOnceSaved(nil)
}

// touch asks for a call of advance at the next Flush.
func (r *replica) touch() {
	if !r.busy {
		r.busy = true
		r.h.busy = append(r.h.busy, r)
	}
}

// advance does all that Raft has ready.
func (r *replica) advance() {
	defer func() {
		r.busy = false
		// The library panics when its own invariants fail.
		if p := recover(); p != nil {
			r.retire(fmt.Errorf("%v\n%s", p, debug.Stack()))
		}
	}()
	for node := r.node; node != nil; node = r.node {
		if r.lead != nil {
			r.lead.work()
		}
		if r.node != node {
			continue
		}
		if !node.HasReady() {
			r.compactLog()
			return
		}
		r.handle(node.Ready())
	}
}

func (r *replica) handle(rd raft.Ready) {
	node := r.node
	if rd.SoftState != nil || r.lead != nil && rd.HardState != nil && rd.GetTerm() != r.lead.term {
		r.roleChanged()
	}
	for _, m := range rd.Messages {
		switch {
		case r.node != node:
			return
		case m.GetTo() == raft.LocalAppendThread:
			r.h.journal.save(r, m)
		case m.GetTo() == raft.LocalApplyThread:
			if r.apply(m.GetEntries()); r.node == node {
				r.respond(m.GetResponses())
			}
		default:
			r.sendRaft(m)
		}
	}
	if r.lead != nil {
		r.lead.confirm(rd.ReadStates)
	}
}

// respond delivers what Raft had to hold back until a write or an apply was done.
func (r *replica) respond(messages []*pb.Message) {
	for _, m := range messages {
		if m.GetTo() == r.id {
			r.step(m)
		} else {
			r.sendRaft(m)
		}
	}
}

func (r *replica) step(m *pb.Message) {
	defer func() {
		// The library panics on some malformed messages. All that the replica has
		// promised is in its log, so it can start again from there.
		if p := recover(); p != nil {
			r.h.config.Logger.Error("Raft refused a message", "arc", r.arc().String(), "type", m.GetType().String(), "cause", p)
			r.start()
		}
	}()
	if r.node != nil {
		_ = r.node.Step(m) // it fails only for a sender that is no member
		r.touch()
	}
}
