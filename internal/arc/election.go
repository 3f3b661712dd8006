package arc

import (
	"time"

	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

const (
	electionTimeout = 400 * time.Millisecond
	// stagger keeps two voters from campaigning at once.
	stagger = 2 * timing.Tick
	// A campaign is put off by up to busyLeader while the leader's peer is sending other
	// things, because its heartbeat may be queued behind them.
	busyLeader = 2 * time.Second
	maxBackoff = time.Second
)

// election is a follower's wait for a sign of a leader. Its times are the ticker's.
//
// A follower is never ticked by Raft, and does not mind a silent leader, so an idle arc
// sends nothing. It starts to wait only when it has a reason, such as a request or a
// suspicion. Then it nudges the others, and at last campaigns.
type election struct {
	r       *replica
	waiting bool
	// prompted says that the only reason to wait is another follower's nudge.
	prompted bool
	// campaignAt is 0 until the first tick of a wait has set it.
	since, nudgeAt, campaignAt time.Duration
	campaigns                  int
	// parked holds the requests that wait for a leader.
	parked []*request
}

// awaitLeader starts to wait, unless the replica is waiting already.
func (e *election) awaitLeader() {
	r := e.r
	e.prompted = false
	if e.waiting || r.node == nil || r.lead != nil {
		return
	}
	now := r.h.ticker.Now()
	e.waiting, e.since, e.campaigns = true, now, 0
	e.nudgeAt, e.campaignAt = now+timing.Heartbeat/2, 0
	r.wake()
}

// seekLeader is for a replica that knows that it has no leader, and so need not wait.
func (e *election) seekLeader() {
	e.waiting = false
	e.awaitLeader()
	now := e.r.h.ticker.Now()
	e.nudgeAt, e.campaignAt = now, now+e.turn()+timing.Tick
}

func (e *election) forgetLeader() {
	r := e.r
	if r.node == nil || r.lead != nil || r.leader == 0 {
		return
	}
	_ = r.node.ForgetLeader() // It never fails.
	r.leader, r.settled = 0, false
	r.schedule()
	e.seekLeader()
	if e.turn() == 0 {
		e.campaign()
	}
}

// awaitCandidate gives a candidate the time to win. Without chance in it, two candidates
// could split the vote in step for ever.
func (e *election) awaitCandidate() {
	e.awaitLeader()
	e.campaignAt = e.r.h.ticker.Now() + electionTimeout/2 + 4*e.r.slowestRTT() + e.turn() + e.jitter(electionTimeout/2)
}

// turn is how long this voter lets those nearer the midpoint go first.
func (e *election) turn() (turn time.Duration) {
	r, h := e.r, e.r.h
	midpoint := r.arc().Midpoint()
	for m := range r.others() {
		if m.Seat != wire.Learner && m.ID != r.leader && h.health.Up(m) && midpoint.Nearer(m.Peer, h.self) < 0 {
			turn += stagger + 2*h.ring.RTT(m.Peer)
		}
	}
	return turn
}

func (e *election) jitter(limit time.Duration) time.Duration {
	return time.Duration(e.r.h.env.Rand().Int64N(int64(limit)))
}

func (r *replica) slowestRTT() (rtt time.Duration) {
	for m := range r.others() {
		rtt = max(rtt, r.h.ring.RTT(m.Peer))
	}
	return min(rtt, time.Second)
}

// leaderSpoke ends the wait, and sends the requests that waited to the leader.
func (e *election) leaderSpoke() {
	r := e.r
	if r.node == nil || !e.waiting && len(e.parked) == 0 {
		return
	}
	if lead := r.node.BasicStatus().Lead; lead != 0 && lead != r.id {
		e.waiting = false
		r.follow(lead)
		e.redirectParked()
	}
}

// serve handles a request that only the leader can answer.
func (e *election) serve(q *request) {
	r := e.r
	e.awaitLeader()
	// To name a leader that may be dead would only send the caller round in a circle.
	if r.leader != 0 && !q.Doubt && r.h.ticker.Now()-e.since < timing.Heartbeat {
		r.redirect(q, wire.Elsewhere)
		return
	}
	e.parked = append(e.parked, q)
	r.wake()
}

func (e *election) takeParked() []*request {
	parked := e.parked
	e.parked = nil
	return parked
}

func (e *election) redirectParked() {
	for _, q := range e.takeParked() {
		e.r.redirect(q, wire.Elsewhere)
	}
}

// backs keeps a peer with a bad link from unseating a good leader: a follower backs a
// campaign only after its own wait for the leader has failed.
func (e *election) backs(candidate wire.Member) bool {
	r := e.r
	if r.lead != nil {
		r.lead.heartbeatSoon()
		return false
	}
	if candidate.ID == r.leader {
		e.forgetLeader()
	}
	e.awaitLeader()
	return r.leader == 0 || r.h.ticker.Now()-e.since >= electionTimeout/2
}

func (e *election) nudged(sender wire.Member, m *wire.Nudge) {
	r := e.r
	if m.Epoch < r.desc.Epoch.Index {
		r.h.directory.Publish(sender.Peer, r.desc)
	}
	switch {
	case r.lead != nil:
		r.lead.heartbeatSoon()
	case sender.ID == r.leader:
		e.forgetLeader() // Leaders do not nudge, so it has restarted or stepped down.
	case !e.waiting:
		e.awaitLeader() // Then it can back the sender's campaign without a wait of its own.
		e.prompted = true
	}
}

func (e *election) campaign() {
	r := e.r
	pause := stagger << min(e.campaigns, 5)
	e.campaigns++
	if !r.h.stalled() {
		_ = r.node.Campaign() // A learner or a blank replica stays a follower.
		r.schedule()
	}
	e.campaignAt = r.h.ticker.Now() + min(pause, maxBackoff) + 2*r.slowestRTT() + e.jitter(pause)
}

// tick reports whether the replica needs more ticks.
func (e *election) tick() bool {
	r, now := e.r, e.r.h.ticker.Now()
	for len(e.parked) > 0 && now-e.parked[0].arrived >= timing.ParkFor {
		r.h.server.answer(e.parked[0], &wire.Answer{Verdict: wire.Elsewhere, Descriptor: r.desc})
		e.parked = e.parked[1:]
	}
	if !e.waiting {
		return len(e.parked) > 0
	}
	if now >= e.nudgeAt {
		e.nudgeAt = now + min(max(timing.Heartbeat, (now-e.since)/2), maxBackoff)
		// The first nudge went to all. Far apart, followers that passed it on would keep
		// waking each other after the leader had answered.
		onlyLeader := e.prompted && r.leader != 0 && e.campaigns == 0
		for m := range r.others() {
			if !onlyLeader || m.ID == r.leader {
				r.send(m, &wire.Nudge{Epoch: r.desc.Epoch.Index})
			}
		}
	}
	if e.campaignAt == 0 {
		e.campaignAt = e.since + electionTimeout + 4*r.slowestRTT() + e.turn()
	}
	leader, known := r.member(r.leader)
	leaderBusy := known && now-e.since < busyLeader && r.h.health.HeardWithin(leader.Peer, electionTimeout/2)
	if now >= e.campaignAt && !leaderBusy {
		e.campaign()
	}
	return true
}
