package arc

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/internal/wire"
)

// A follower is never ticked by Raft, and does not mind a silent leader: an idle
// arc sends nothing. It starts to wait for its leader only when it has a reason
// to, such as a request or a suspicion. Then it nudges, and at last campaigns.
const (
	heartbeat       = 100 * time.Millisecond
	electionTimeout = 400 * time.Millisecond
	// stagger keeps two voters from campaigning at once.
	stagger = 2 * tick
	// parkFor is how long a request may wait at a follower for a leader.
	parkFor = 200 * time.Millisecond
	// A campaign is put off by up to busyLeader while the leader's peer is
	// sending other things, because its heartbeat may be queued behind them.
	busyLeader = 2 * time.Second
	maxBackoff = time.Second
)

// waiting is a follower's wait for a sign of a leader. Its times are steady.
type waiting struct {
	on                         bool
	heard                      bool
	since, nudgeAt, campaignAt time.Duration
	campaigns                  int
	parked                     []*request
}

// turn is how long this voter lets better placed ones go first.
func (r *replica) turn() time.Duration {
	var turn time.Duration
	mid := r.arc().Midpoint()
	r.others(func(m wire.Member) {
		if m.Seat != wire.Learner && m.ID != r.leader && !r.h.peers.down(m.Peer) && mid.Nearer(m.Peer, r.h.self) < 0 {
			turn += stagger + 2*r.h.ring.RTT(m.Peer)
		}
	})
	return turn
}

func (r *replica) slowestRTT() (rtt time.Duration) {
	r.others(func(m wire.Member) { rtt = max(rtt, r.h.ring.RTT(m.Peer)) })
	return min(rtt, time.Second)
}

// want starts to wait for the leader.
func (r *replica) want() {
	if w := &r.wait; !w.on && r.node != nil && r.lead == nil {
		w.on, w.since, w.campaigns = true, r.h.steady, 0
		w.nudgeAt, w.campaignAt = w.since+heartbeat/2, 0
		r.wake()
	}
}

// lostLeader makes a replica with no leader look for one at once.
func (r *replica) lostLeader() {
	r.wait.on = false
	r.want()
	r.wait.nudgeAt, r.wait.campaignAt = r.h.steady, r.h.steady+r.turn()+tick
}

func (r *replica) forgetLeader() {
	if r.node == nil || r.lead != nil || r.leader == 0 {
		return
	}
	_ = r.node.ForgetLeader() // it never fails
	r.leader, r.settled = 0, false
	r.touch()
	if r.lostLeader(); r.turn() == 0 {
		r.campaign()
	}
}

// yieldTo gives a candidate the time to win. Without chance in it, two candidates
// could split the vote in step for ever.
func (r *replica) yieldTo() {
	r.want()
	r.wait.campaignAt = r.h.steady + electionTimeout/2 + 4*r.slowestRTT() + r.turn() + r.h.jitter(electionTimeout/2)
}

func (h *Host) jitter(limit time.Duration) time.Duration {
	return time.Duration(h.env.Rand().Int64N(int64(limit)))
}

// leaderSpoke ends the wait, and sends the requests that waited to the leader.
func (r *replica) leaderSpoke() {
	r.wait.heard = false
	if r.node == nil || !r.wait.on && len(r.wait.parked) == 0 {
		return
	}
	if lead := r.node.BasicStatus().Lead; lead != 0 && lead != r.id {
		r.wait.on = false
		r.follow(lead)
		r.redirectParked()
	}
}

func (r *replica) follow(leader uint64) {
	if r.leader == leader {
		return
	}
	r.leader = leader
	if m, ok := r.member(leader); ok {
		r.h.client.leaderIs(r.arc(), m.Peer)
	}
}

func (r *replica) redirectParked() {
	parked := r.wait.parked
	r.wait.parked = nil
	for _, q := range parked {
		r.redirect(q, wire.Elsewhere)
	}
}

// openToElection keeps a peer with a bad link from unseating a good leader: a
// follower backs a campaign only after its own wait for the leader has failed.
func (r *replica) openToElection(candidate wire.Member) bool {
	if r.lead != nil {
		r.lead.rouse()
		return false
	}
	if candidate.ID == r.leader {
		r.forgetLeader()
	}
	r.want()
	return r.leader == 0 || r.h.steady-r.wait.since >= electionTimeout/2
}

func (r *replica) nudged(sender wire.Member, m *wire.Nudge) {
	if m.Epoch < r.desc.Epoch.Index {
		r.h.publish(sender.Peer, r.desc)
	}
	if r.lead != nil {
		r.lead.rouse()
	} else if sender.ID == r.leader {
		r.forgetLeader() // leaders do not nudge: it has restarted or stepped down
	} else {
		r.want() // so that it can back the sender's campaign without a wait of its own
	}
}

func (r *replica) campaign() {
	w := &r.wait
	pause := stagger << min(w.campaigns, 5)
	w.campaigns++
	if !r.h.journal.stalled() {
		_ = r.node.Campaign() // a learner or a blank replica stays a follower
		r.touch()
	}
	w.campaignAt = r.h.steady + min(pause, maxBackoff) + 2*r.slowestRTT() + r.h.jitter(pause)
}

// tickFollower reports whether the replica needs more ticks.
func (r *replica) tickFollower() bool {
	w, now := &r.wait, r.h.steady
	for len(w.parked) > 0 && now-w.parked[0].arrived >= parkFor {
		q := w.parked[0]
		w.parked = w.parked[1:]
		r.h.answer(q, &wire.Answer{Verdict: wire.Elsewhere, Descriptor: r.desc})
	}
	if !w.on {
		return len(w.parked) > 0
	}
	if now >= w.nudgeAt {
		w.nudgeAt = now + min(max(heartbeat, (now-w.since)/2), maxBackoff)
		r.others(func(m wire.Member) {
			r.h.env.Send(m.Peer, &wire.Nudge{Envelope: r.envelope(m), Epoch: r.desc.Epoch.Index})
		})
	}
	if w.campaignAt == 0 {
		w.campaignAt = w.since + electionTimeout + 4*r.slowestRTT() + r.turn()
	}
	if now < w.campaignAt {
		return true
	}
	if m, ok := r.member(r.leader); !ok || now-w.since >= busyLeader || !r.h.peers.heardWithin(m.Peer, electionTimeout/2) {
		r.campaign()
	}
	return true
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
		r.yieldTo() // the votes are on their way to the voters' disks
	case status.Lead == 0:
		r.settled = false
		r.want()
	}
}
