package keys

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Transactions on one key take turns, and each turn takes round trips. Those that read
// nothing, and whose compares cannot fail through each other, can share a turn: they are
// merged into one that makes all compares, and then all writes in order.

// survives reports that checks which held before a write still hold after it.
func survives(checks []wire.Check, write *wire.TxnStep) bool {
	return write.Action == wire.Hold || !slices.ContainsFunc(checks, func(c wire.Check) bool {
		present := write.Action == wire.Write && write.ExpireAt == 0
		return (c.If != kv.IfPresent || !present) && (c.If != kv.IfAbsent || write.Action != wire.Delete)
	})
}

// mayFollow is false for a step that keeps part of a key which may have expired at once:
// nothing expires between the writes of one intent.
func (s *txnStep) mayFollow(write *wire.TxnStep) bool {
	keeps := s.Action == wire.Retime || s.KeepTTL
	return survives(s.Checks, write) && (!keeps || write.ExpireAt == 0)
}

// mergeable is false for a compare-and-swap, since all but one of those in a turn would fail.
func (p *txnPlan) mergeable() bool {
	return p.writes && p.bytes <= partBytes/4 && !slices.ContainsFunc(p.steps, func(s *txnStep) bool {
		return len(s.gets) > 0 || !survives(s.Checks, &s.TxnStep)
	})
}

// merger makes one plan of many. The zero value works.
type merger struct {
	merged txnPlan
	byKey  map[string]*txnStep
	items  int
}

// add reports whether the plan fits after those that were added before.
func (m *merger) add(p *txnPlan) bool {
	items := len(p.txn.If) + len(p.txn.Then)
	if m.items+items > wire.MaxSteps || m.merged.bytes+p.bytes > partBytes {
		return false
	}
	for _, s := range p.steps {
		if earlier := m.byKey[s.Key]; earlier != nil && !s.mayFollow(earlier.last()) {
			return false
		}
	}
	if m.byKey == nil {
		m.byKey = map[string]*txnStep{}
	}
	m.items += items
	m.merged.bytes += p.bytes
	for _, s := range p.steps {
		m.addStep(s)
	}
	return true
}

func (m *merger) addStep(s *txnStep) {
	earlier := m.byKey[s.Key]
	if earlier == nil {
		first := *s
		first.Checks = slices.Clip(s.Checks)
		m.byKey[s.Key] = &first
		m.merged.steps = append(m.merged.steps, &first)
		return
	}
	earlier.Checks = append(earlier.Checks, s.Checks...)
	if s.Action != wire.Hold {
		write := s.TxnStep
		write.Checks = nil
		earlier.later = append(earlier.later, write)
	}
}

func (m *merger) plan() *txnPlan {
	sortSteps(m.merged.steps)
	return &m.merged
}
