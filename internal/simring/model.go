package simring

import (
	"hash/maphash"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kringle/kringle/internal/wire"
)

// A recovery is two steps in a key's history, whose moments the checker may choose:
// the best copy falls behind, and later it takes the key's place.
type (
	copyFallsBehind struct{}
	copyTakesOver   struct{}
	// lostAttempt is a write that may have been made, lost, and then made again by a retry.
	lostAttempt struct{ *call }
)

// keyState is a key, and between those two steps also its best copy.
type keyState struct {
	key, copy register
	behind    bool
}

func between(began, ended time.Duration, step any) porcupine.Operation {
	return porcupine.Operation{Input: step, Call: int64(began), Return: int64(ended)}
}

// steps returns what a recovery adds to the calls on a key.
func (r Recovery) steps(calls []*call) []porcupine.Operation {
	steps := []porcupine.Operation{between(r.Complete, r.Ended, copyFallsBehind{}), between(r.Began, r.Ended, copyTakesOver{})}
	for _, c := range calls {
		if r.interrupts(c) && c.began <= r.Lost {
			attempt := *c
			attempt.result, attempt.ended = wire.Result{Status: wire.Unknown}, never
			steps = append(steps, between(c.began, r.Ended, lostAttempt{&attempt}))
		}
	}
	return steps
}

func (r Recovery) interrupts(c *call) bool {
	return c.writes() && c.began < r.Ended && c.ended > r.Lost
}

// model is the rules for one key. The zero Recovery is none.
func model(r Recovery) porcupine.Model {
	seed := maphash.MakeSeed()
	m := porcupine.NondeterministicModel{
		Hash: func(state any) uint64 { return maphash.Comparable(seed, state.(keyState)) },
		Init: func() []any { return []any{keyState{}} },
		Step: func(state, step, _ any) []any { return r.next(state.(keyState), step) },
	}
	return m.ToModel()
}

func (r Recovery) next(s keyState, step any) (states []any) {
	onKey := func(c *call) {
		for _, key := range s.key.after(c) {
			states = append(states, keyState{key, s.copy, s.behind})
		}
	}
	switch step := step.(type) {
	case *call:
		onKey(step)
		// The copy's log may end with writes that were never committed.
		if s.behind && r.interrupts(step) {
			for _, copy := range s.copy.after(step) {
				states = append(states, keyState{s.key, copy, true})
			}
		}
	case lostAttempt:
		states = append(states, s)
		if s.behind {
			onKey(step.call)
		}
	case copyFallsBehind:
		if s.key.floor >= r.Survived || s.key.unseen {
			states = append(states, keyState{s.key, s.key, true})
		}
	case copyTakesOver:
		if s.behind {
			s.copy.lost = s.key.floor
			states = append(states, keyState{key: s.copy})
		}
	}
	return states
}
