package placement

import (
	"cmp"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Action is what a leader does next.
type Action uint8

// The actions.
const (
	// Wait says that the arc needs repair, but that nothing can be done now.
	Wait Action = iota
	// Rest says that the voters are the wanted ones, and all up to date.
	Rest
	// Confirm asks for a heartbeat, whose answers the next step needs.
	Confirm
	// Consult asks for the voters' vitals, which the next step needs.
	Consult
	// AddLearner gives Step.Peer a replica without a vote.
	AddLearner
	// Change proposes Step.Members.
	Change
	// HandOver passes the lead to Step.Heir.
	HandOver
	Split
)

// Step is an Action with its operand.
type Step struct {
	Action  Action
	Peer    guid.ID
	Members wire.Members
	Heir    uint64
}

// Plan is the judgement of a Group.
type Plan struct {
	Step
	// Wanted are the peers that should hold the arc, the nearest first.
	Wanted []guid.ID
	// Settled says that the arc has all the copies that the ring's size allows, up to
	// date and on the wanted peers.
	Settled bool
}

type planner struct {
	*Group
	voters, unfit, fit []Member
	learner            *Member
	wanted             []guid.ID
}

// Next returns the next step towards r up-to-date voters on the wanted peers. An arc
// moves one replica at a time: learner, snapshot, joint consensus, and the end of that.
func Next(g *Group) Plan {
	p := planner{Group: g, voters: filter(g.Members, Member.votes)}
	p.unfit = g.unfit(p.voters)
	p.fit = filter(p.voters, func(m Member) bool { return !slices.Contains(p.unfit, m) })
	staying := p.fit
	for i, m := range g.Members {
		if m.votes() {
			continue
		}
		p.learner = &g.Members[i]
		if m.Staying() {
			staying = append(slices.Clip(staying), m)
		}
	}
	p.wanted = g.wanted(staying)
	step := p.step()
	// Peers without room count too: an arc that could not use them lacks a copy.
	complete := len(p.voters) >= min(g.Replicas, len(g.Others))
	return Plan{Step: step, Wanted: p.wanted, Settled: step.Action == Rest && complete}
}

func (p *planner) step() Step {
	if p.list(0, 0).Joint() {
		return p.leaveJoint()
	}
	if leader := p.member(p.Leader); !leader.Staying() {
		if heir := p.Heir(Member.Staying); heir != 0 {
			return Step{Action: HandOver, Heir: heir}
		}
	}
	if p.learner != nil {
		return p.promote(*p.learner)
	}
	vacancy := slices.IndexFunc(p.wanted, func(id guid.ID) bool { return !onPeer(p.fit, id) })
	if vacancy >= 0 && (p.Stable || p.needsRepair()) {
		return Step{Action: AddLearner, Peer: p.wanted[vacancy]}
	}
	if out := p.dispensable(); out != 0 {
		return p.enterJoint(0, out)
	}
	if len(p.voters) > p.Replicas && vacancy < 0 {
		return p.shrink()
	}
	lagging := slices.ContainsFunc(p.voters, func(m Member) bool { return !m.Live() || !m.UpToDate })
	switch {
	case lagging || len(p.unfit) > 0:
		return Step{Action: Wait}
	case p.SplitDue && p.Stable:
		return Step{Action: Split}
	case p.SplitDue || vacancy >= 0:
		return Step{Action: Wait}
	}
	return Step{Action: Rest}
}

func (p *planner) unwanted() []Member {
	return filter(p.voters, func(m Member) bool { return !slices.Contains(p.wanted, m.Peer) })
}

// shrink takes one voter away after r was lowered.
func (p *planner) shrink() Step {
	// A leader that has missed a raise of r must not undo it.
	if slices.ContainsFunc(p.voters, func(m Member) bool { return m.Live() && !m.Agrees }) {
		return Step{Action: Consult}
	}
	worst := p.unfit
	if len(worst) == 0 {
		worst = filter(p.unwanted(), func(m Member) bool { return !m.current() })
	}
	// A good copy goes only when all that stay are good.
	if len(worst) == 0 && len(filter(p.voters, Member.current)) == len(p.voters) {
		worst = p.unwanted()
	}
	if len(worst) == 0 || !p.canDoWithout(p.leastMissed(worst)) {
		return Step{Action: Wait}
	}
	return p.enterJoint(0, p.leastMissed(worst).ID)
}

// canDoWithout reports that the rest could commit at once. One that lags may never catch
// up, as on a full disk, and the arc would then be stuck in the midst of the change.
func (p *planner) canDoWithout(m Member) bool { return p.majority(p.list(0, m.ID), Member.current) }

func (p *planner) needsRepair() bool {
	return len(p.fit) < p.Replicas || slices.ContainsFunc(p.fit, func(m Member) bool { return m.Room == NoRoom })
}

// promote makes a learner that has caught up a voter, in place of the worst one.
func (p *planner) promote(learner Member) Step {
	if !learner.Staying() || !slices.Contains(p.wanted, learner.Peer) {
		members := slices.DeleteFunc(p.list(0, 0), func(m wire.Member) bool { return m.ID == learner.ID })
		return Step{Action: Change, Members: members}
	}
	if !learner.UpToDate {
		return Step{Action: Wait}
	}
	// A peer never has two votes, or its failure would count twice.
	worst := filter(p.voters, func(m Member) bool { return m.Peer == learner.Peer })
	if len(worst) == 0 {
		worst = p.unfit
	}
	if len(worst) == 0 && len(p.voters) >= p.Replicas {
		worst = p.unwanted()
	}
	if len(worst) == 0 {
		return p.enterJoint(learner.ID, 0)
	}
	return p.enterJoint(learner.ID, p.leastMissed(worst).ID)
}

// dispensable returns a voter that may go with no successor, or 0. No time-out leads
// here, because a smaller group tolerates less: only a peer that leaves, or the one
// that stops in a ring of two.
func (p *planner) dispensable() uint64 {
	if len(p.voters) < 2 {
		return 0
	}
	for _, m := range p.voters {
		stepsOut := p.Pair && m.Stopping && m.Live() && slices.ContainsFunc(p.voters, Member.Staying)
		if (m.Leaving || stepsOut) && p.canDoWithout(m) {
			return m.ID
		}
	}
	return 0
}

func (p *planner) enterJoint(in, out uint64) Step {
	members := p.list(in, out)
	// A joint configuration that cannot commit is stuck, so an old belief will not do.
	if !p.majority(members, func(m Member) bool { return m.Live() && m.Answering }) {
		return Step{Action: Confirm}
	}
	return Step{Action: Change, Members: members}
}

func (p *planner) leaveJoint() Step {
	// A leader that removed itself would leave the arc to an election.
	if p.member(p.Leader).Seat == wire.Outgoing {
		heir := cmp.Or(p.Heir(Member.Staying), p.Heir(Member.Live))
		if heir == 0 {
			return Step{Action: Wait}
		}
		return Step{Action: HandOver, Heir: heir}
	}
	members := slices.DeleteFunc(p.list(0, 0), func(m wire.Member) bool { return m.Seat == wire.Outgoing })
	for i := range members {
		if members[i].Seat == wire.Incoming {
			members[i].Seat = wire.Voter
		}
	}
	return Step{Action: Change, Members: members}
}
