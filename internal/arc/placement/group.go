package placement

import (
	"cmp"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Group is what a leader knows of its arc and of the peers around it.
type Group struct {
	Arc wire.Arc
	// Replicas is r.
	Replicas int
	// Leader is the ID of the member that leads.
	Leader uint64
	// Members are in the order of their IDs.
	Members []Member
	// Others are the peers in sight that are up and mean to stay, be they members or not.
	Others []Peer
	// Stable says that the peers in sight have not changed lately. Until then a healthy
	// arc stays where it is, so that many joins cause one move.
	Stable bool
	// Pair says that the arc's two voters are the whole ring.
	Pair     bool
	SplitDue bool
}

// Member is a replica, as its leader sees it.
type Member struct {
	wire.Member
	// Gone says that the replica will never take part again, though its peer may.
	Gone bool
	// Down says that its peer does not answer, and Overdue that it has not for too long.
	Down, Overdue bool
	// Answering says that it has replied to the last heartbeat.
	Answering bool
	// UpToDate says that it has caught up with the log.
	UpToDate          bool
	Stopping, Leaving bool
	Room              Room
	Zone              string
	// Agrees says that its peer has just said that it wants no more replicas than Replicas.
	Agrees bool
}

// Live reports that nothing is known against the member.
func (m Member) Live() bool { return !m.Gone && !m.Down }

// Staying reports that the member is live, and means to stay so.
func (m Member) Staying() bool { return m.Live() && !m.Stopping && !m.Leaving }

func (m Member) current() bool { return m.Live() && m.UpToDate }

func (m Member) votes() bool { return m.Seat != wire.Learner }

// list returns the members as a descriptor has them, after a change of seats.
func (g *Group) list(in, out uint64) wire.Members {
	list := make(wire.Members, len(g.Members))
	for i, m := range g.Members {
		list[i] = m.Member
		switch m.ID {
		case in:
			list[i].Seat = wire.Incoming
		case out:
			list[i].Seat = wire.Outgoing
		}
	}
	return list
}

func (g *Group) member(id uint64) Member {
	return g.Members[slices.IndexFunc(g.Members, func(m Member) bool { return m.ID == id })]
}

func (g *Group) majority(list wire.Members, counts func(Member) bool) bool {
	return list.Majority(func(m wire.Member) bool { return counts(g.member(m.ID)) })
}

// leastMissed returns, of some members, the farthest in the zone that has the most. So an
// arc on the move is never in fewer zones than it was.
func (g *Group) leastMissed(members []Member) Member {
	var zones []string
	for _, m := range g.Members {
		zones = append(zones, m.Zone)
	}
	crowd := func(m Member) int { return max(1, sharing(m.Zone, zones)) }
	return slices.MaxFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(crowd(a), crowd(b)), g.byDistance(a, b))
	})
}

func (g *Group) byDistance(a, b Member) int { return g.Arc.Midpoint().Nearer(a.Peer, b.Peer) }

// Heir returns the nearest voter that suits and could take the lead now, or 0.
func (g *Group) Heir(suits func(Member) bool) uint64 {
	heirs := filter(g.Members, func(m Member) bool {
		return m.ID != g.Leader && m.votes() && m.Seat != wire.Outgoing && m.Live() && m.UpToDate && suits(m)
	})
	if len(heirs) == 0 {
		return 0
	}
	return slices.MinFunc(heirs, g.byDistance).ID
}

// unfit returns the voters to replace without delay.
func (g *Group) unfit(voters []Member) []Member {
	// When a stopping peer would take the majority with it, the voters that are down are
	// replaced at once. If none is down, one of those that stop is.
	notStopping := func(m Member) bool { return m.Live() && !m.Stopping }
	urgent := len(voters) > 2 && !g.majority(g.list(0, 0), notStopping)
	replaceStopper := urgent && len(filter(voters, Member.Live)) == len(voters)
	var unfit []Member
	for _, m := range voters {
		switch {
		case m.Gone, m.Leaving, m.Down && (urgent || m.Overdue):
			unfit = append(unfit, m)
		case replaceStopper && m.Stopping:
			replaceStopper = false
			unfit = append(unfit, m)
		}
	}
	return unfit
}

// wanted returns the peers that should hold the arc, given the members that may stay.
func (g *Group) wanted(staying []Member) []guid.ID {
	peers := make([]Peer, 0, len(staying)+len(g.Others))
	for _, m := range staying {
		if !onPeer(staying[:len(peers)], m.Peer) {
			peers = append(peers, Peer{ID: m.Peer, Votes: m.votes(), Room: m.Room, Zone: m.Zone})
		}
	}
	for _, p := range g.Others {
		if !onPeer(staying, p.ID) {
			peers = append(peers, p)
		}
	}
	return Choose(g.Arc, g.Replicas, peers)
}

func onPeer(members []Member, id guid.ID) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return m.Peer == id })
}

func filter(members []Member, keep func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !keep(m) })
}
