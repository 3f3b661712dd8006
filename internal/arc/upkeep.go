package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
)

// auditRounds pass between two audits, of one replica each, so that upkeep does not grow
// with the number of arcs.
const auditRounds = 10

// upkeep is the checks of each round, which send nothing while all is well. They make up
// for any message that was lost.
type upkeep struct {
	h         *Host
	rounds    int
	scrubAt   time.Duration
	measuring bool
	indexing  bool
}

func (u *upkeep) round() {
	h := u.h
	h.env.After(timing.Round, u.round)
	u.rounds++
	fellows := h.replicas.fellows()
	h.health.Round(fellows)
	h.directory.Shrink()
	h.watchRound()
	if h.disk == nil {
		return
	}
	h.witness.Round(fellows)
	for r := range h.replicas.all() {
		r.round()
	}
	if n := len(h.replicas); n > 0 {
		h.replicas[u.rounds%n].seekNews()
		if u.rounds%auditRounds == 0 {
			h.replicas[u.rounds/auditRounds%n].audit()
		}
	}
	if h.ring.Ready() && h.directory.Lookup(h.self.Hi) == nil {
		h.directory.Search(h.self.Hi) // The answers to its pull were lost.
	}
	h.volunteer()
	h.departure.sayFarewells()
	h.sweeper.round()
	h.backups.round()
	h.trash.clean()
	u.scrubNext()
	u.measureNext()
	u.indexNext()
}

func (r *replica) round() {
	if r.incoming != nil && r.h.env.Now()-r.incoming.heardAt > abandonAfter {
		r.abandonSnapshot()
	}
	switch {
	case r.halted != nil && !permanent(r.halted) && r.pauses == 0:
		r.halted = nil
		r.start()
	case r.lead != nil:
		// A new leader may need one of these before it can commit anything, or review.
		r.lead.beginSnapshots()
		r.lead.reviewSoon()
	case r.inMotion():
		r.election.awaitLeader() // It may have missed the end of the move, and its own removal.
	}
}

// audit makes sure that a sleeping replica is still wanted, and still led.
func (r *replica) audit() {
	if r.lead != nil {
		r.lead.heartbeatSoon()
	}
	r.election.awaitLeader()
}

// seekNews asks the ring about an arc whose known members do not help.
func (r *replica) seekNews() {
	// A learner never campaigns, so it goes on naming a leader that is long gone.
	leader, known := r.member(r.leader)
	if r.pauses > 0 || !r.retired && known && r.h.health.Up(leader) {
		return
	}
	if r.retired {
		r.announceGone()
	}
	r.h.directory.Search(r.arc().Midpoint().Hi)
}

// scrubNext scrubs, when it is time, the arc that this peer has led longest without.
func (u *upkeep) scrubNext() {
	now := u.h.env.Now()
	if now < u.scrubAt {
		return
	}
	u.scrubAt = now + u.h.config.ScrubEvery
	var next *leader
	for l := range u.h.replicas.leaders() {
		if l.r.settled && (next == nil || l.r.scrubbedAt < next.r.scrubbedAt) {
			next = l
		}
	}
	if next != nil {
		next.proposeScrub()
	}
}

// measureNext counts the replicas whose size is only estimated, one after the other.
func (u *upkeep) measureNext() {
	estimated := func(r *replica) bool { return !r.retired && !r.blank() && r.machine.Header().Size.Estimated }
	if u.measuring || !slices.ContainsFunc(u.h.replicas, estimated) {
		return
	}
	// By chance, so that one which cannot be read does not hold up the others.
	due := slices.DeleteFunc(slices.Clone(u.h.replicas), func(r *replica) bool { return !estimated(r) })
	r := due[u.h.env.Rand().IntN(len(due))]
	u.measuring = true
	inBackground(u.h, r.machine.Measure(), func(_ machine.Size, err error) {
		u.measuring = false
		if err != nil {
			r.unreadable(err)
			return
		}
		u.h.state.saveHeader(r)
		u.measureNext()
	})
}
