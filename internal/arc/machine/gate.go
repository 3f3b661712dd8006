package machine

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
)

// Admission is a Gate's word on a write.
type Admission uint8

// The admissions.
const (
	Admitted Admission = iota
	// Waits says that a transaction has one of its keys, or that an older write waits for one.
	Waits
	// Conflicts is Waits for a write that must not.
	Conflicts
)

// Gate keeps a leader from proposing writes that would only be blocked, and lets those that
// wait for a key go in the order of their age. It bears on fairness alone: Apply checks again.
// It is good until the machine changes, or the peer makes another.
type Gate struct {
	machine *Machine
	// promised holds the keys that will have an intent, and wanted those that are waited for.
	promised, wanted map[string]bool
	// released holds the keys that will lose their intent, and whose that is.
	released map[string]wire.TxnID
}

// Gate returns a gate that has seen no write.
func (m *Machine) Gate() *Gate {
	g := &m.config.gate
	if g.machine == nil || len(g.promised)+len(g.wanted)+len(g.released) > 1024 {
		*g = Gate{m, map[string]bool{}, map[string]bool{}, map[string]wire.TxnID{}}
	}
	g.machine = m
	clear(g.promised)
	clear(g.wanted)
	clear(g.released)
	return g
}

// Proposed notes a write that is on its way through the log.
func (g *Gate) Proposed(op *wire.Op) {
	if op.Kind != wire.Prepare && op.Kind != wire.Resolve {
		return
	}
	for i := range op.Txn.Steps {
		if key := op.Txn.Steps[i].Key; op.Kind == wire.Prepare {
			g.promised[key] = true
		} else {
			g.released[key] = op.Txn.ID
		}
	}
}

// Admit judges the writes that are not yet proposed: the Resolves, and then the oldest first.
func (g *Gate) Admit(op *wire.Op, position uint64) Admission {
	names := mayWaitFor(op, position)
	// One that has intents in this arc passes those that wait, since they may wait for it.
	queues := op.Txn == nil || !slices.ContainsFunc(op.Txn.Spans, g.inArc)
	blocked := false
	for _, n := range names {
		holder, _ := g.machine.intent(n) // Apply meets the same error, and deals with it.
		if holder.exists() && op.Txn != nil && holder.id == op.Txn.ID {
			return Admitted // It is a retry, which must get its first answer, or it has held the key.
		}
		held := holder.exists() && g.released[n.key] != holder.id
		blocked = blocked || held || g.promised[n.key] || queues && g.wanted[n.key]
	}
	switch {
	case !blocked:
		g.Proposed(op)
		return Admitted
	case op.Txn != nil && op.Txn.NoWait:
		return Conflicts
	}
	for _, n := range names {
		g.wanted[n.key] = true
	}
	return Waits
}

func (g *Gate) inArc(s wire.Span) bool {
	return s.First <= g.machine.arc.Last() && g.machine.arc.First() <= s.Last
}

// mayWaitFor returns the keys whose intents would block a write that is worth keeping.
func mayWaitFor(op *wire.Op, position uint64) []name {
	switch {
	case op.Kind == wire.Prepare || op.Kind == wire.Commit:
		names := make([]name, len(op.Txn.Steps))
		for i := range names {
			names[i] = userName(op.Txn.Steps[i].Key)
		}
		return names
	case op.Table != wire.Users || op.Kind == wire.Expire || op.StepOfTxn():
		return nil
	}
	return []name{{table: op.Table, position: position, key: op.Key}}
}
