package stabilize_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/stabilize"
	"github.com/kringle/kringle/testnet/simcoord"
)

func Example() {
	ring, corrupted := simcoord.Graph(coord.Ring, 1, 2, 3, 4), []int64{0, 3, 1, 3}
	var processes []*stabilize.KState
	simcoord.Play(ring, 1, func(at coord.Place) coord.Process {
		processes = append(processes, &stabilize.KState{Place: at, K: 5, State: corrupted[len(processes)], Laps: 6})
		return processes[len(processes)-1]
	})
	var states []int64
	for _, p := range processes {
		states = append(states, p.State)
	}
	fmt.Println("tokens before:", len(holders(corrupted)), "and after:", len(holders(states)))
	// Output: tokens before: 3 and after: 1
}

func holders(states []int64) (privileged []int) {
	for i, own := range states {
		if stabilize.Privileged(i == 0, states[(i+len(states)-1)%len(states)], own) {
			privileged = append(privileged, i)
		}
	}
	return privileged
}

func everyState(n int, k int64) [][]int64 {
	all := [][]int64{nil}
	for range n {
		var longer [][]int64
		for _, states := range all {
			for s := range k {
				longer = append(longer, append(slices.Clip(states), s))
			}
		}
		all = longer
	}
	return all
}

// worstCase searches all orders of moves from all states. It returns the most
// moves made with several tokens, or false if some order never gets to one.
func worstCase(t *testing.T, n int, k int64) (worst int, stabilizes bool) {
	const searching = -1
	known, stabilizes := map[[6]int64]int{}, true
	var longest func(key [6]int64) int
	longest = func(key [6]int64) int {
		if moves, ok := known[key]; ok {
			stabilizes = stabilizes && moves != searching
			return moves
		}
		known[key] = searching
		moves, privileged := 0, holders(key[:n])
		if len(privileged) == 0 {
			t.Fatalf("%v has no token", key[:n])
		}
		for _, i := range privileged {
			next := key
			next[i] = stabilize.Move(i == 0, key[(i+n-1)%n], k)
			if len(privileged) > 1 {
				moves = max(moves, 1+longest(next))
			} else if len(holders(next[:n])) != 1 {
				t.Fatalf("%v has one token, but %v has not", key[:n], next[:n])
			}
		}
		known[key] = moves
		return moves
	}
	for _, states := range everyState(n, k) {
		var key [6]int64
		copy(key[:], states)
		worst = max(worst, longest(key))
	}
	return worst, stabilizes
}

func TestEveryOrderOfMovesFromEveryState(t *testing.T) {
	for n := 2; n <= 6; n++ {
		worst, stabilizes := worstCase(t, n, int64(n+1))
		if t.Logf("n = %d: at most %d moves", n, worst); !stabilizes || worst > n*(3*n-1)/2 {
			t.Errorf("n = %d: stabilizes: %v, in %d moves", n, stabilizes, worst)
		}
	}
	if _, stabilizes := worstCase(t, 5, 3); stabilizes {
		t.Error("3 states should be too few for 5 processes")
	}
}

func TestProcessesFromEveryState(t *testing.T) {
	for n := 2; n <= 4; n++ {
		ring := simcoord.Graph(coord.Ring, []uint32{1, 2, 3, 4}[:n]...)
		for seed, start := range everyState(n, int64(n+1)) {
			outcomes := simcoord.Play(ring, uint64(seed), func(at coord.Place) coord.Process {
				return &stabilize.KState{Place: at, K: int64(n + 1), State: start[ring.Index(at.Self())], Laps: n + 2}
			})
			// In the last two laps, all took on the first process's states in turn.
			first := outcomes[ring.Members[0]]
			for _, own := range outcomes {
				if len(first) != n+3 || !slices.EqualFunc(own[len(own)-2:], first[n+1:], func(a, b coord.Outcome) bool { return a.Value == b.Value }) {
					t.Fatalf("from %v: %v", start, outcomes)
				}
			}
		}
	}
}
