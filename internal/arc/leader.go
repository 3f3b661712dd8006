package arc

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// leadership is what a replica keeps for one term as the leader.
type leadership struct {
	*replica
	term uint64
	// current says that an entry of this term is applied, so that nothing which an
	// earlier leader committed is missing.
	current   bool
	followers []*follower

	writes     []*request   // not yet proposed
	proposed   [][]*request // one batch for each entry on its way
	reads      []*request   // not yet asked about
	confirming []readBatch
	readSeq    uint64
	polls      []*poll

	waitsToWrite, waitsToAsk bool

	// changing says that a change of members, or a split, is on its way.
	changing, splitting bool
	handingOver         bool
	scrubbing           bool
	// review asks for a look at the placement.
	review bool
	demand demand

	beatAt time.Duration
	// calm counts the heartbeats since anything happened.
	calm int
}

// follower is a leader's view of another member.
type follower struct {
	wire.Member
	heard time.Duration // steady
	// answered says that it has replied since the last heartbeat.
	answered bool
	// gone replicas will never answer.
	gone bool
	// eager followers, just enough for a majority, get each message at once. The
	// others get them merged, once a tick.
	eager                bool
	heldAppend, heldBeat *wire.Raft
	// goal is the commit index at the heartbeat before last. Who has that is up to date.
	goal, nextGoal uint64
	outgoing       *outgoing
}

func (r *replica) takeLead(term uint64) {
	l := &leadership{replica: r, term: term, beatAt: r.h.steady + heartbeat}
	r.lead, r.wait.on = l, false
	l.syncFollowers()
	r.wake()
	r.h.emit(Elected, r.desc)
	parked := r.wait.parked
	r.wait.parked = nil
	for _, q := range parked {
		l.accept(q)
	}
}

// resign answers all that the leader had taken on.
func (r *replica) resign() {
	l := r.lead
	if l == nil {
		return
	}
	r.lead, r.settled = nil, false
	for _, f := range l.followers {
		l.endSnapshot(f)
	}
	for _, q := range slices.Concat(l.proposed...) {
		r.redirect(q, wire.Unclear)
	}
	unmade := slices.Concat(l.writes, l.reads)
	for _, b := range l.confirming {
		unmade = append(unmade, b.reads...)
	}
	for _, p := range l.polls {
		p.timer.Stop()
		unmade = append(unmade, p.request)
	}
	for _, q := range unmade {
		r.redirect(q, wire.Elsewhere)
	}
}

// syncFollowers makes the followers those of the descriptor.
func (l *leadership) syncFollowers() {
	var kept []*follower
	for _, m := range l.desc.Members {
		if m.ID != l.id {
			f := cmp.Or(l.follower(m.ID), &follower{heard: l.h.steady, goal: l.applied.Index})
			f.Member, f.eager = m, true
			kept = append(kept, f)
		}
	}
	for _, f := range l.followers {
		if !slices.Contains(kept, f) {
			l.endSnapshot(f)
		}
	}
	l.followers = kept
}

func (l *leadership) follower(id uint64) *follower {
	for _, f := range l.followers {
		if f.ID == id {
			return f
		}
	}
	return nil
}

// live reports that nothing is known against a member.
func (l *leadership) live(m wire.Member) bool {
	f := l.follower(m.ID)
	return f == nil || !f.gone && !l.h.peers.down(m.Peer)
}

func (l *leadership) lose(id uint64) {
	if f := l.follower(id); f != nil && !f.gone {
		f.gone = true
		l.endSnapshot(f)
		l.reconsider()
	}
}

func (l *leadership) heardFrom(m wire.Member, reply *wire.Raft) {
	if f := l.follower(m.ID); f != nil {
		news := !f.answered || reply.Type == pb.MsgAppResp && len(l.proposed) == 0
		l.review = l.review || news && (!l.settled || l.h.departure.begun())
		f.heard, f.answered = l.h.steady, true
	}
}

func (l *leadership) progress(visit func(*follower, *tracker.Progress)) {
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if f := l.follower(id); f != nil {
			visit(f, &pr)
		}
	})
}

// neededAfter returns the index after which live followers still need entries.
func (r *replica) neededAfter() uint64 {
	index := uint64(math.MaxUint64)
	r.lead.progress(func(f *follower, pr *tracker.Progress) {
		if r.lead.live(f.Member) {
			index = min(index, max(pr.Match, pr.PendingSnapshot))
		}
	})
	return index
}

// send passes on a message, or holds it until the next tick if nobody waits for it.
func (l *leadership) send(to wire.Member, m *wire.Raft) {
	f := l.follower(to.ID)
	if f == nil {
		return
	}
	urgent := l.changing || l.handingOver || !l.current
	switch {
	case m.Type == pb.MsgSnap:
		l.endSnapshot(f) // a late reply can make Raft forget the one under way
		f.outgoing = &outgoing{}
		l.beginSnapshots()
	case m.Type == pb.MsgHeartbeat && len(m.Context) > 0 && !f.eager && !urgent:
		f.heldBeat = m
		l.wake()
	case m.Type == pb.MsgApp:
		f.hold(l.h, m)
		// An append without entries only tells of a commit, which can wait.
		if urgent || f.eager && len(m.Entries) > 0 || entryBytes(f.heldAppend.Entries...) > maxEntryBytes/4 {
			f.release(l.h)
		} else {
			l.wake()
		}
	default:
		l.h.env.Send(to.Peer, m)
	}
}

// hold merges an append with the one that is held.
func (f *follower) hold(h *Host, m *wire.Raft) {
	held := f.heldAppend
	switch {
	case held == nil || len(held.Entries) == 0:
		m.Entries = slices.Clip(m.Entries)
		f.heldAppend = m
	case held.Index+uint64(len(held.Entries)) == m.Index:
		held.Entries, held.Commit, held.Settled = append(held.Entries, m.Entries...), m.Commit, m.Settled
	default:
		f.release(h)
		f.hold(h, m)
	}
}

func (f *follower) release(h *Host) {
	for _, m := range [...]*wire.Raft{f.heldAppend, f.heldBeat} {
		if m != nil {
			h.env.Send(f.Peer, m)
		}
	}
	f.heldAppend, f.heldBeat = nil, nil
}

// chooseEager picks the nearest followers that answer, the same ones in every
// arc, so that their messages share packets and syncs.
func (l *leadership) chooseEager() {
	need := len(l.desc.Members) / 2
	if !l.settled {
		need = len(l.followers)
	}
	for _, f := range slices.SortedFunc(slices.Values(l.followers), func(a, b *follower) int {
		return cmp.Or(cmp.Compare(l.h.distance(a.Peer), l.h.distance(b.Peer)), l.h.self.Nearer(a.Peer, b.Peer))
	}) {
		if f.eager = need > 0; f.answered {
			need--
		}
	}
}

// distance is a round trip, too coarse for load to change it.
func (h *Host) distance(peer guid.ID) time.Duration { return h.ring.RTT(peer) / (tick / 2) }

// rouse keeps the leader awake, and makes it show itself soon.
func (l *leadership) rouse() {
	l.stir()
	l.beatAt = 0
}

// stir keeps the leader awake.
func (l *leadership) stir() {
	l.calm = 0
	l.wake()
}

func (l *leadership) reconsider() {
	l.review = true
	l.touch()
}

// tick reports whether the leader needs more ticks.
func (l *leadership) tick() bool {
	for _, f := range l.followers {
		f.release(l.h)
	}
	if len(l.writes) > 0 {
		l.touch()
	}
	now := l.h.steady
	if now < l.beatAt {
		return true
	}
	l.beatAt = now + heartbeat
	patience := 2*electionTimeout + 4*l.slowestRTT()
	if len(l.followers) > 0 && l.h.journal.stalled() || !l.desc.Members.Majority(func(m wire.Member) bool {
		f := l.follower(m.ID)
		return f == nil || now-f.heard < patience || now-f.heard < busyLeader+patience && l.h.peers.heardWithin(m.Peer, patience)
	}) {
		l.start() // as a follower, so that the others may go on
		return true
	}
	// The arc sleeps once its live followers have answered a heartbeat that told
	// them of the last commit.
	quiet := l.current && !l.changing && !l.handingOver && len(l.writes)+len(l.proposed)+len(l.reads)+len(l.confirming) == 0
	l.progress(func(f *follower, pr *tracker.Progress) {
		if l.live(f.Member) {
			quiet = quiet && f.answered && pr.Match == l.log.lastIndex()
		}
		if now-f.heard > heartbeat {
			l.h.peers.probe(f.Peer)
		}
	})
	if l.calm++; !quiet {
		l.calm = 0
	} else if l.calm > 1 {
		return false
	}
	l.chooseEager()
	for _, f := range l.followers {
		f.answered, f.goal, f.nextGoal = false, max(f.goal, f.nextGoal), l.log.commit
	}
	l.node.Tick()
	l.handingOver = l.node.BasicStatus().LeadTransferee != 0
	l.reconsider()
	return true
}
