package arc

import (
	"cmp"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// follower is a leader's view of another member.
type follower struct {
	wire.Member
	heardAt time.Duration // on the ticker's time
	// answered says that it has replied since the last heartbeat.
	answered bool
	// gone replicas will never answer.
	gone bool
	// goal is the commit index at the heartbeat before last. Who has that is up to date.
	goal, nextGoal uint64

	// eager followers, just enough for a majority, get each message at once. The others
	// get them merged, once a tick.
	eager                     bool
	heldAppend, heldHeartbeat *wire.Raft

	outgoing *outgoing
	// copied says that it has installed a snapshot of this leader's.
	copied bool
}

func (l *leader) follower(id uint64) *follower {
	for _, f := range l.followers {
		if f.ID == id {
			return f
		}
	}
	return nil
}

// matchFollowers makes the followers those of the descriptor.
func (l *leader) matchFollowers() {
	var kept []*follower
	for _, m := range l.r.desc.Members {
		if m.ID == l.r.id {
			continue
		}
		f := l.follower(m.ID)
		if f == nil {
			f = &follower{heardAt: l.h.ticker.Now(), goal: l.r.applied.Index}
		}
		f.Member, f.eager = m, true
		kept = append(kept, f)
	}
	for _, f := range l.followers {
		if !slices.Contains(kept, f) {
			l.endSnapshot(f)
		}
	}
	l.followers = kept
}

func (l *leader) membersChanged() {
	l.matchFollowers()
	l.r.leadFromMidpoint = true
	// The library forgets the reads that wait when an arc shrinks to one voter.
	if len(l.confirming) > 0 {
		l.askRaft()
	}
}

// live reports that nothing is known against a member.
func (l *leader) live(m wire.Member) bool {
	f := l.follower(m.ID)
	return f == nil || !f.gone && l.h.health.Up(m)
}

func (l *leader) followerGone(id uint64) {
	if f := l.follower(id); f != nil && !f.gone {
		f.gone = true
		l.endSnapshot(f)
		l.reviewSoon()
	}
}

func (l *leader) heardFrom(m wire.Member, reply *wire.Raft) {
	f := l.follower(m.ID)
	if f == nil {
		return
	}
	// A repair's next step may have been waiting for just this reply.
	news := !f.answered || reply.Type == pb.MsgAppResp && len(l.proposed) == 0
	if news && (!l.r.settled || l.h.departure.begun()) {
		l.review = true
	}
	f.heardAt, f.answered = l.h.ticker.Now(), true
}

// excuseSilence is for a leader that wakes: nobody had a reason to speak while it slept.
func (l *leader) excuseSilence() {
	for _, f := range l.followers {
		f.heardAt = l.h.ticker.Now()
	}
}

func (l *leader) eachProgress(visit func(*follower, *tracker.Progress)) {
	l.r.node.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if f := l.follower(id); f != nil {
			visit(f, &pr)
		}
	})
}

// sendOrHold passes on a message, or holds it until the next tick if nobody waits for it.
func (l *leader) sendOrHold(to uint64, m *wire.Raft) {
	f := l.follower(to)
	if f == nil {
		return
	}
	urgent := l.changing || l.handingOver || !l.current
	confirmsReads := m.Type == pb.MsgHeartbeat && len(m.Context) > 0
	switch {
	case m.Type == pb.MsgSnap:
		l.endSnapshot(f) // A late reply can make Raft forget the one under way.
		f.outgoing = &outgoing{}
		l.beginSnapshots()
	case confirmsReads && !f.eager && !urgent:
		f.heldHeartbeat = m
		l.r.wake()
	case m.Type == pb.MsgApp:
		l.holdAppend(f, m)
		// An append without entries only tells of a commit, which can wait.
		if urgent || f.eager && len(m.Entries) > 0 || journal.EntryBytes(f.heldAppend.Entries...) > machine.MaxCost/4 {
			l.sendHeldTo(f)
		} else {
			l.r.wake()
		}
	default:
		l.r.send(f.Member, m)
	}
}

// holdAppend merges an append with the one that is held.
func (l *leader) holdAppend(f *follower, m *wire.Raft) {
	held := f.heldAppend
	if held != nil && len(held.Entries) > 0 {
		if held.Index+uint64(len(held.Entries)) == m.Index {
			held.Entries = append(held.Entries, m.Entries...)
			held.Commit, held.Settled = m.Commit, m.Settled
			return
		}
		l.sendHeldTo(f)
	}
	m.Entries = slices.Clip(m.Entries) // Appending must not write into the log's own slice.
	f.heldAppend = m
}

func (l *leader) sendHeld() {
	for _, f := range l.followers {
		l.sendHeldTo(f)
	}
}

func (l *leader) sendHeldTo(f *follower) {
	for _, m := range [...]*wire.Raft{f.heldAppend, f.heldHeartbeat} {
		if m != nil {
			l.r.send(f.Member, m)
		}
	}
	f.heldAppend, f.heldHeartbeat = nil, nil
}

// chooseEager picks the nearest followers that answer, the same ones in every arc, so
// that their messages share packets and syncs.
func (l *leader) chooseEager() {
	need := len(l.r.desc.Members) / 2
	if !l.r.settled {
		need = len(l.followers)
	}
	// Round trips count coarsely, so that load does not change the choice.
	distance := func(f *follower) time.Duration { return l.h.ring.RTT(f.Peer) / (timing.Tick / 2) }
	nearer := func(a, b *follower) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), l.h.self.Nearer(a.Peer, b.Peer))
	}
	for _, f := range slices.SortedFunc(slices.Values(l.followers), nearer) {
		f.eager = need > 0
		if f.answered {
			need--
		}
	}
}
