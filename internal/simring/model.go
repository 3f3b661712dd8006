package simring

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// maxDoubts is how many writes of unknown outcome the model can follow on one key.
const maxDoubts = 64

// model is the rules for one key. Porcupine orders the steps that are known to have
// happened. It would try every subset of the others, so the model fits those in itself.
type model struct {
	recovery Recovery // zero if there was none
	steps    []porcupine.Operation
	doubts   []doubt
}

// A recovery is two steps in a key's history: the best copy falls behind, and later it
// takes the key's place.
type (
	copyFallsBehind struct{}
	copyTakesOver   struct{}
)

// step is a call, or one of those two, and the latest time at which it can happen.
type step struct {
	what  any
	ended time.Duration
}

// doubt is a write that may have happened at any time after it began.
type doubt struct {
	*call
	// undone marks an attempt that a recovery undid, and that a retry may have made again.
	undone bool
}

// possibility is one state that the key may be in.
type possibility struct {
	// copy is the best copy, while it is behind.
	key, copy register
	behind    bool
	// used has a bit for each doubt that it takes to get here, the last of which began at since.
	used  uint64
	since time.Duration
}

func newModel(calls []*call, r Recovery) *model {
	m := &model{recovery: r}
	for _, c := range calls {
		if c.unknown() {
			m.doubts = append(m.doubts, doubt{call: c})
		} else {
			m.add(c, c.began, c.ended)
		}
		if r.interrupts(c) && c.began <= r.Lost {
			attempt := *c
			attempt.result, attempt.ended = wire.Result{Status: wire.Unknown}, never
			m.doubts = append(m.doubts, doubt{&attempt, true})
		}
	}
	if r != (Recovery{}) {
		m.add(copyFallsBehind{}, r.Complete, r.Ended)
		m.add(copyTakesOver{}, r.Began, r.Ended)
	}
	return m
}

func (r Recovery) interrupts(c *call) bool {
	return c.writes() && c.began < r.Ended && c.ended > r.Lost
}

func (m *model) add(what any, began, ended time.Duration) {
	m.steps = append(m.steps, porcupine.Operation{Input: step{what, ended}, Call: int64(began), Return: int64(ended)})
}

func (m *model) linearizable() bool {
	seed := maphash.MakeSeed()
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return []possibility{{}} },
		Step: func(state, input, _ any) (bool, any) {
			next := m.next(state.([]possibility), input.(step))
			return len(next) > 0, next
		},
		Equal: func(a, b any) bool {
			x, y := a.([]possibility), b.([]possibility)
			return len(x) == len(y) && !slices.ContainsFunc(x, func(p possibility) bool { return !slices.Contains(y, p) })
		},
		Hash: func(state any) (sum uint64) {
			for _, p := range state.([]possibility) {
				sum ^= maphash.Comparable(seed, p)
			}
			return sum
		},
	}, m.steps)
}

func (m *model) next(before []possibility, s step) (after []possibility) {
	for _, p := range m.withDoubts(before, s.ended) {
		switch what := s.what.(type) {
		case *call:
			after = include(after, m.afterCall(p, what, true)...)
		case copyFallsBehind:
			if p.key.floor >= m.recovery.Survived || p.key.unseen {
				p.copy, p.behind = p.key, true
				after = include(after, p)
			}
		case copyTakesOver:
			after = include(after, m.afterRecovery(p)...)
		}
	}
	return after
}

func (m *model) afterRecovery(p possibility) []possibility {
	if !p.behind {
		return nil
	}
	kept := possibility{key: p.copy, used: p.used, since: p.since}
	kept.key.lost = p.key.floor
	if !m.recovery.Renumbers || !kept.key.exists {
		return []possibility{kept}
	}
	renumbered := kept
	renumbered.key.newVersion()
	return []possibility{kept, renumbered}
}

// withDoubts returns all that can be so before a step that ends by the given time.
func (m *model) withDoubts(known []possibility, by time.Duration) []possibility {
	all := slices.DeleteFunc(slices.Clone(known), func(p possibility) bool { return p.since > by })
	for n := 0; n < len(all); n++ {
		for i, d := range m.doubts {
			p := all[n]
			if d.began > by || p.used&(1<<i) != 0 || d.undone && !p.behind || m.hasEarlierTwin(p, i) {
				continue
			}
			p.used |= 1 << i
			p.since = max(p.since, d.began)
			made := *d.call
			made.ended = by
			all = include(all, m.afterCall(p, &made, !d.undone)...)
		}
	}
	return all
}

// hasEarlierTwin reports that an earlier add would do just as well as this doubt.
func (m *model) hasEarlierTwin(p possibility, i int) bool {
	d := m.doubts[i]
	for j, twin := range m.doubts[:i] {
		if p.used&(1<<j) == 0 && d.Kind == kv.Add && twin.Kind == kv.Add &&
			twin.Delta == d.Delta && twin.TTL == 0 && d.TTL == 0 && twin.undone == d.undone {
			return true
		}
	}
	return false
}

func (m *model) afterCall(p possibility, c *call, mayReachCopy bool) (after []possibility) {
	for _, key := range p.key.after(c) {
		after = append(after, possibility{key, p.copy, p.behind, p.used, p.since})
	}
	// The copy's log may end with writes that were never committed.
	if mayReachCopy && p.behind && m.recovery.interrupts(c) {
		for _, best := range p.copy.after(c) {
			after = append(after, possibility{p.key, best, true, p.used, p.since})
		}
	}
	return after
}

// include adds possibilities, but none that another reaches with only some of its doubts.
func include(all []possibility, more ...possibility) []possibility {
	for _, p := range more {
		covers := func(q possibility) bool {
			return q.used&^p.used == 0 && q.behind == p.behind && q.key == p.key && q.copy == p.copy
		}
		if !slices.ContainsFunc(all, covers) {
			all = append(all, p)
		}
	}
	return all
}
