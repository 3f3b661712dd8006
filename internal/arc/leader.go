package arc

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/tracker"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// leader is what a replica keeps for one term as the leader.
type leader struct {
	r    *replica
	h    *Host
	term uint64
	// current says that an entry of this term is applied, so that nothing which an
	// earlier leader committed is missing.
	current   bool
	followers []*follower

	writes   []*request   // not yet proposed
	blocked  []*request   // not yet proposed, because a transaction has their keys
	proposed [][]*request // one batch for each entry on its way
	reads    []*request   // not yet asked about
	// confirming holds the reads that have been asked about, and readSeq numbers those questions.
	confirming []readBatch
	readSeq    uint64
	waiters    []*waiter
	audience   audience
	fences     []*fence
	// recheck says that some write may have become blocked, or free.
	recheck bool
	// watching says that watchUnfinished is at work.
	watching bool
	// tidyTimer ends the wait of awaitsCompany, by setting tidyDue.
	tidyTimer proc.Timer
	tidyDue   bool
	// These say that it is in that list of the pace.
	waitsToWrite, waitsToRead bool

	// changing says that a change of members, a split or a new level is on its way.
	changing, splitting bool
	handingOver         bool
	scrubbing           bool
	// review asks for a look at the placement.
	review    bool
	demand    demand
	volunteer volunteer

	heartbeatAt time.Duration // on the ticker's time
	// idleBeats counts the heartbeats since anything happened.
	idleBeats int
}

func (r *replica) takeLead(term uint64) {
	l := &leader{r: r, h: r.h, term: term, heartbeatAt: r.h.ticker.Now() + timing.Heartbeat}
	r.lead, r.election.waiting = l, false
	l.matchFollowers()
	r.wake()
	r.h.emit(Elected, r.desc)
	for _, q := range r.election.takeParked() {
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
	l.endSubscriptions()
	// The next leader may still commit what this one has proposed.
	for _, q := range slices.Concat(l.proposed...) {
		r.redirect(q, wire.Unclear)
	}
	untouched := slices.Concat(l.writes, l.blocked, l.reads)
	for _, b := range l.confirming {
		untouched = append(untouched, b.reads...)
	}
	for _, w := range l.waiters {
		w.timer.Stop()
		untouched = append(untouched, w.request)
	}
	for _, q := range untouched {
		r.redirect(q, wire.Elsewhere)
	}
}

func (l *leader) resigned() bool { return l.r.lead != l }

// accept takes on a request, or says why not.
func (l *leader) accept(q *request) {
	l.keepAwake()
	if !l.r.desc.Members.Majority(l.live) {
		// A write that is never proposed is known to be not done.
		l.r.redirect(q, wire.Elsewhere)
		return
	}
	l.demand.count(q.from)
	l.r.schedule()
	switch {
	case q.Op.Writes():
		l.writes, l.recheck = append(l.writes, q), true
	case q.Op.OfPin():
		l.acceptPin(q)
	default:
		l.reads = append(l.reads, q)
	}
}

// work proposes the writes and asks about the reads that have gathered.
func (l *leader) work() {
	// Until an entry of this term is applied, the commit index may be behind. The library
	// does not check that for a single voter.
	if !l.current {
		return
	}
	if l.review {
		l.review = false
		l.place()
	}
	l.pinFenced()
	l.holdBlocked()
	l.proposeWrites()
	l.askAboutReads()
}

// applied follows an entry that the machine has just applied.
func (l *leader) applied(entry *wire.Entry, effects machine.Effects) {
	if ended := l.h.config.UploadEnded; ended != nil {
		for _, id := range effects.EndedUploads {
			l.h.env.After(0, func() { ended(id) })
		}
	}
	if settle, work := l.h.config.SettleLeases, effects.Unsettled; settle != nil && len(work) > 0 {
		l.h.env.After(0, func() { settle(work) })
	}
	l.recheck = true
	l.watchUnfinished()
	if l.r.applied.Term != l.term {
		return // Nobody here waits for an earlier leader's entry.
	}
	if !l.current {
		l.current, l.review = true, true
	}
	switch {
	case len(entry.Batch.Commands) > 0:
		l.answerWrites(effects.Outcomes)
	case entry.Scrub:
		l.scrubbing = false
	default:
		// That includes an empty entry, which is what Raft makes of a change that it drops.
		l.changing, l.splitting, l.review = false, false, true
	}
}

// keepAwake puts off the leader's sleep.
func (l *leader) keepAwake() {
	l.idleBeats = 0
	l.r.wake()
}

// heartbeatSoon makes the leader show itself at the next tick.
func (l *leader) heartbeatSoon() {
	l.keepAwake()
	l.heartbeatAt = 0
}

func (l *leader) reviewSoon() {
	l.review = true
	l.r.schedule()
}

// tick reports whether the leader needs more ticks.
func (l *leader) tick() bool {
	r, now := l.r, l.h.ticker.Now()
	l.sendHeld()
	if len(l.writes)+len(l.blocked) > 0 {
		l.recheck = true
		r.schedule()
	}
	if now < l.heartbeatAt {
		return true
	}
	l.heartbeatAt = now + timing.Heartbeat
	if len(l.followers) > 0 && l.h.stalled() || !l.hearsMajority() {
		r.start() // As a follower, so that the others may go on.
		return true
	}
	for _, f := range l.followers {
		if now-f.heardAt > timing.Heartbeat {
			l.h.health.Probe(f.Peer)
		}
	}
	// The arc sleeps once its live followers have answered a heartbeat that told them of
	// the last commit.
	l.idleBeats++
	if !l.idle() {
		l.idleBeats = 0
	}
	if l.idleBeats > 1 {
		return false
	}
	l.chooseEager()
	for _, f := range l.followers {
		f.answered = false
		f.goal, f.nextGoal = max(f.goal, f.nextGoal), r.log.Commit
	}
	r.node.Tick()
	l.handingOver = r.node.BasicStatus().LeadTransferee != 0
	l.reviewSoon()
	return true
}

// hearsMajority is for liveness only. No read or write relies on it.
func (l *leader) hearsMajority() bool {
	now, limit := l.h.ticker.Now(), 2*electionTimeout+4*l.r.slowestRTT()
	return l.r.desc.Members.Majority(func(m wire.Member) bool {
		f := l.follower(m.ID)
		if f == nil || now-f.heardAt < limit {
			return true
		}
		// Its answer may be queued behind the other things that its peer sends.
		return now-f.heardAt < limit+busyLeader && l.h.health.HeardWithin(m.Peer, limit)
	})
}

func (l *leader) idle() bool {
	idle := l.current && !l.changing && !l.handingOver && len(l.writes)+len(l.blocked)+len(l.proposed)+len(l.reads)+len(l.confirming) == 0
	l.eachProgress(func(f *follower, pr *tracker.Progress) {
		if l.live(f.Member) && (!f.answered || pr.Match != l.r.log.Last().Index) {
			idle = false
		}
	})
	return idle
}
