package trial

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/stabilize"
)

func kState() Algorithm {
	return Algorithm{
		Name: "k-state", Summary: "Dijkstra's self-stabilizing token ring, from a corrupted state", Cost: "O(n²) moves",
		Topology: coord.Ring, FIFO: true, maxNodes: 1000, judge: judgeKState, words: showZero,
		process: func(p *Plan, at coord.Place) coord.Process {
			k, state := int64(p.n()+1), p.rand("state", at.Self()).Int64()
			if p.IDs == "worst" { // all differ, and the first process must count past them all
				state = int64((p.n() - p.Graph.Index(at.Self())) % p.n())
			}
			return &stabilize.KState{Place: at, K: k, State: state % k, Laps: laps(p.n())}
		},
	}
}

// laps lets the token go round at least twice after the worst start.
func laps(n int) int { return n + 2 }

// judgeKState replays the moves, in an order that respects cause and effect.
func judgeKState(v *verdict) {
	g, n := v.plan.Graph, v.Nodes
	states := make([]int64, n)
	for _, e := range v.outcomes(stabilize.Began) {
		states[g.Index(e.by)] = e.Value
	}
	token := func(i int) int {
		if stabilize.Privileged(i == 0, states[(i+n-1)%n], states[i]) {
			return 1
		}
		return 0
	}
	tokens := 0
	for i := range n {
		tokens += token(i)
	}
	atStart, unstable, moves := tokens, 0, v.outcomes(stabilize.Moved)
	for count, e := range moves {
		i := g.Index(e.by)
		// A move on a stale view of the predecessor is not yet the one token's.
		if tokens != 1 || token(i) == 0 {
			unstable = count + 1
		}
		if n > 1 {
			tokens -= token(i) + token((i+1)%n)
			states[i] = e.Value
			tokens += token(i) + token((i+1)%n)
		}
	}
	stable := len(moves) - unstable
	v.check("exactly one token is left", tokens == 1, "there are %d", tokens)
	v.check("it goes round and round, alone", stable >= 2*n, "it made only %d moves alone, and two laps take %d", stable, 2*n)
	v.note("tokens at the start: %d; the last %d moves were made with just one", atStart, stable)
	v.atMost("moves to stabilize", unstable, n*(3*n-1)/2, "n(3n-1)/2")
}
