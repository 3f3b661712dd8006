// Package agreement holds algorithms by which processes decide on one value. Each
// process reports its decision as a coord.Decided outcome.
package agreement

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Proposal is the kind of message that carries a process's input, in Value.
const Proposal = "value"

// Consensus is agreement on a complete graph without faults: exchange all values
// and take the least. It costs n(n-1) messages.
//
// One crash can leave it undecided for ever, and no time-out would mend that. A
// process that lacks a value cannot tell a crash from a delay. If it decided
// without the value, it might disagree with one that has it.
type Consensus struct {
	coord.Place
	Input int64

	heard int
	least int64
}

// Start implements coord.Process.
func (c *Consensus) Start() {
	c.least = c.Input
	m := coord.Message{Kind: Proposal, Value: c.Input}
	c.SendAll(c.Neighbours(), m)
	c.Receive(c.Self(), m)
}

// Receive implements coord.Process.
func (c *Consensus) Receive(_ guid.ID, m coord.Message) {
	c.least = min(c.least, m.Value)
	if c.heard++; c.heard == c.N() {
		c.Report(coord.Outcome{Kind: coord.Decided, Value: c.least})
	}
}
