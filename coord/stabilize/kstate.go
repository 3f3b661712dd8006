// Package stabilize holds Dijkstra's self-stabilizing token ring.
package stabilize

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// State is the kind of message that shows a process's state, in Value, to its
// successor.
const State = "state"

// The kinds of outcome. Both give the new state in Value.
const (
	Began = "began"
	// Moved says that the process had a token, and has passed it on.
	Moved = "moved"
)

// Privileged reports whether a process holds a token, given its predecessor's
// state. The first process of the ring is the special one.
func Privileged(first bool, predecessor, own int64) bool { return (predecessor == own) == first }

// Move returns the state in which a privileged process has passed its token on.
func Move(first bool, predecessor, k int64) int64 {
	if first {
		return (predecessor + 1) % k
	}
	return predecessor
}

// KState is Dijkstra's K-state ring, on one-way FIFO channels. From any states it
// comes to have exactly one token, for good, within O(n²) moves: the first
// process counts up until it reaches a state that no other has, and moves again
// only when that state has swept the whole ring.
type KState struct {
	coord.Place
	// K is the number of states, more than n.
	K int64
	// State may start as any value from 0 to K-1.
	State int64
	// Laps, if not 0, is how often the first process moves before it keeps the token.
	Laps int

	moves int
}

// Start implements coord.Process.
func (s *KState) Start() { s.show(Began) }

// Receive implements coord.Process.
func (s *KState) Receive(_ guid.ID, m coord.Message) {
	first := s.Self() == s.Graph.Members[0]
	if !Privileged(first, m.Value, s.State) || first && s.Laps > 0 && s.moves == s.Laps {
		return
	}
	s.moves++
	s.State = Move(first, m.Value, s.K)
	s.show(Moved)
}

func (s *KState) show(outcome string) {
	s.Report(coord.Outcome{Kind: outcome, Value: s.State})
	s.Send(s.Along(1), coord.Message{Kind: State, Value: s.State})
}
