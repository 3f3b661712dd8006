package trial

import (
	"math/bits"
	"slices"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/guid"
)

func elections() []Algorithm {
	return []Algorithm{{
		Name: "bully", Summary: "election with bounded delays; the highest live ID wins", Cost: "O(n²) messages",
		Topology: coord.Complete, BearsCrashes: true, starts: anyStart,
		process: func(_ *Plan, at coord.Place) coord.Process { return &election.Bully{Place: at} },
		judge:   judgeBully,
	}, {
		Name: "chang-roberts", Summary: "election on a one-way ring; lower IDs are swallowed", Cost: "n(n+1)/2 + n at worst",
		Topology: coord.Ring, BearsCrashes: true, FIFO: true, starts: anyStart,
		process: func(_ *Plan, at coord.Place) coord.Process { return &election.ChangRoberts{Place: at} },
		judge:   judgeChangRoberts,
	}, {
		Name: "franklin", Summary: "election on a two-way ring; half drop out in each round", Cost: "O(n log n) messages",
		Topology: coord.Ring, halves: true,
		synchronous: func(_ *Plan, at coord.Place) coord.Synchronous { return &election.Franklin{Place: at} },
		ticks:       (*Plan).ticksUntilSilent,
		judge:       judgeFranklin,
	}, {
		Name: "peterson", Summary: "election on a one-way ring, with aliases", Cost: "O(n log n) messages",
		Topology: coord.Ring, FIFO: true, halves: true,
		process: func(_ *Plan, at coord.Place) coord.Process { return &election.Peterson{Place: at} },
		judge:   judgePeterson,
	}, floodMax(), {
		Name: "anonymous", Summary: "election without IDs, by coin tosses", Cost: "O(log n) rounds expected",
		Topology: coord.Ring, FIFO: true,
		process: func(_ *Plan, at coord.Place) coord.Process { return &election.Anonymous{Place: at} },
		judge:   judgeAnonymous,
	}, {
		Name: "commit-reveal", Summary: "a draw among peers that do not trust each other", Cost: "2n(n-1), in two phases",
		Topology: coord.Complete, BearsCrashes: true, lies: true, maxNodes: 1000,
		process: func(p *Plan, at coord.Place) coord.Process {
			if p.traitor(at.Self()) {
				return p.cheat(at)
			}
			return &election.CommitReveal{Place: at}
		},
		judge: judgeCommitReveal,
	}}
}

func floodMax() Algorithm {
	return Algorithm{
		Name: "flood-max", Summary: "election on any connected graph of known diameter", Cost: "D rounds",
		synchronous: func(_ *Plan, at coord.Place) coord.Synchronous { return &election.FloodMax{Place: at} },
		ticks:       func(p *Plan) (int, error) { return max(1, p.Graph.Diameter()), nil },
		judge: func(v *verdict) {
			v.highestWins(v.live)
			g := v.plan.Graph
			v.exactly("rounds", v.roundsOfLeader(), g.Diameter(), "D")
			v.exactly("election messages", v.Messages[election.Election], 2*g.Edges*g.Diameter(), "2E·D")
		},
	}
}

// oneLeader checks that the given processes end with the same live leader.
func (v *verdict) oneLeader(among []guid.ID) (leader guid.ID) {
	choices := v.choices(coord.Elected, among, func(o coord.Outcome) string { return coord.Name(o.ID) })
	v.check("all learn of a leader", len(choices.none) == 0, "%s never learned of one", coord.Names(choices.none))
	if !v.check("all name the same leader", len(choices.order) <= 1, "%v", choices) || len(choices.order) == 0 {
		return guid.ID{}
	}
	leader = choices.example.ID
	v.Leader = v.plan.label(leader)
	v.check("the leader is live", slices.Contains(v.live, leader), "%s has crashed", coord.Name(leader))
	return leader
}

func (v *verdict) highestWins(among []guid.ID) {
	if leader := v.oneLeader(among); !leader.IsZero() {
		highest := slices.MaxFunc(v.live, guid.ID.Compare)
		v.check("the highest live ID wins", leader == highest, "that is %s, not %s", coord.Name(highest), coord.Name(leader))
	}
}

// lastRound is the highest Round in which anyone has named a leader.
func (v *verdict) lastRound() (round int) {
	for _, e := range v.outcomes(coord.Elected) {
		round = max(round, e.Round)
	}
	return round
}

func (v *verdict) roundsOfLeader() int {
	v.Rounds = v.lastRound()
	return v.Rounds
}

// attempts notes how often an election that bears crashes had to start.
func (v *verdict) attempts() int {
	attempts := max(1, v.lastRound())
	if attempts > 1 {
		v.note("it started over: the leader was elected in attempt %d", attempts)
	}
	return attempts
}

func judgeBully(v *verdict) {
	v.highestWins(v.live)
	n := v.Nodes
	if attempts := v.attempts(); v.faulty {
		v.atMost("messages", v.Total, attempts*n*n+len(v.Crashed)*n, "attempts·n² + crashes·n")
		return
	}
	bound := v.atMost
	if len(v.plan.initiators) == n {
		bound = v.exactly
	}
	bound("election messages", v.Messages[election.Election], n*(n-1)/2, "n(n-1)/2")
	bound("reply messages", v.Messages[election.Reply], n*(n-1)/2, "n(n-1)/2")
	v.exactly("leader messages", v.Messages[election.Leader], n-1, "n-1")
}

func judgeChangRoberts(v *verdict) {
	v.highestWins(v.live)
	n, sent := v.Nodes, v.Messages[election.Election]
	if attempts := v.attempts(); v.faulty {
		v.atMost("election messages", sent, attempts*(n*(n+1)/2+len(v.Crashed)*n), "attempts·(n(n+1)/2 + crashes·n)")
		return
	}
	bound := v.atMost
	descending := slices.IsSortedFunc(v.plan.Graph.Members, func(a, b guid.ID) int { return b.Compare(a) })
	if descending && len(v.plan.initiators) == n {
		bound = v.exactly
	}
	bound("election messages", sent, n*(n+1)/2, "n(n+1)/2")
	v.exactly("leader messages", v.Messages[election.Leader], n, "n")
}

func judgeFranklin(v *verdict) {
	v.highestWins(v.live)
	n, rounds := v.Nodes, v.roundsOfLeader()
	v.atMost("rounds", rounds, bits.Len(uint(n)), "⌊log₂ n⌋+1")
	if n > 1 {
		v.exactly("election messages", v.Messages[election.Election], 2*n*rounds, "2n·rounds")
		v.exactly("leader messages", v.Messages[election.Leader], n, "n")
	}
}

func judgePeterson(v *verdict) {
	v.oneLeader(v.live)
	highest := slices.MaxFunc(v.plan.Graph.Members, guid.ID.Compare)
	for _, e := range v.outcomes(election.Alias) {
		v.check("the winner holds the highest alias", e.ID == highest, "it holds %s", coord.Name(e.ID))
		v.note("%s won under the alias %s", coord.Name(e.by), coord.Name(e.ID))
	}
	n, rounds := v.Nodes, v.roundsOfLeader()
	v.atMost("rounds", rounds, bits.Len(uint(n)), "⌊log₂ n⌋+1")
	v.exactly("election messages", v.Messages[election.Election], 2*n*rounds-n, "2n·rounds - n")
	v.exactly("leader messages", v.Messages[election.Leader], n, "n")
}

func judgeAnonymous(v *verdict) {
	v.oneLeader(v.live)
	// Two candidates both stay, or both miss, in every second round.
	v.atMost("rounds", v.roundsOfLeader(), 2*bits.Len(uint(v.Nodes))+30, "2(⌊log₂ n⌋+1) + 30, but for 1 run in 10⁹")
	v.exactly("leader messages", v.Messages[election.Leader], v.Nodes, "n")
	v.note("the mean is a little over log₂ n rounds")
}

func judgeCommitReveal(v *verdict) {
	n, p := v.Nodes, v.plan
	v.Rounds = 2
	if p.Lie != Silent {
		v.exactly("messages", v.Total, 2*n*(n-1), "2n(n-1)")
	}
	if len(p.traitors) == 0 && len(v.Crashed) == 0 {
		v.oneLeader(v.live)
		return
	}
	var waiting, accused, fooled []guid.ID
	for _, id := range v.loyal {
		aborted, didAbort := v.last(id, election.Aborted)
		if _, drew := v.last(id, coord.Elected); !drew && !didAbort {
			waiting = append(waiting, id)
		}
		accused = append(accused, aborted.Peers...)
		if slices.ContainsFunc(p.traitors, func(cheat guid.ID) bool {
			return p.Lie != Split && p.deceives(cheat, id, coord.Message{}) && !slices.Contains(aborted.Peers, cheat)
		}) {
			fooled = append(fooled, id)
		}
	}
	slices.SortFunc(accused, guid.ID.Compare)
	accused = slices.Compact(accused)
	wronged := without(accused, append(v.crashed, p.traitors...)...)
	draws := v.choices(coord.Elected, v.loyal, func(o coord.Outcome) string { return coord.Name(o.ID) })
	v.check("every honest process draws or aborts", len(waiting) == 0, "%s did neither", coord.Names(waiting))
	v.check("no two draws differ", len(draws.order) <= 1, "%v", draws)
	v.check("every false or withheld reveal is named", len(fooled) == 0, "%s missed one", coord.Names(fooled))
	v.check("no honest process is named", len(wronged) == 0, "%s was", coord.Names(wronged))
	switch {
	case len(accused) > 0:
		v.note("the draw was aborted over a false or withheld reveal by %s: draw again without them", coord.Names(accused))
	case len(draws.none) > 0:
		v.note("the draw was aborted: somebody showed different commitments to different processes")
	case slices.Contains(v.live, draws.example.ID):
		v.Leader = p.label(draws.example.ID)
	default:
		v.note("the draw fell on %s, which has crashed since: draw again", coord.Name(draws.example.ID))
	}
}
