package pastry

import (
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
)

// Answer is the kind of message that names the coordinator, in ID.
const Answer = "answer"

const askAgainAfter = 250 * time.Millisecond

// Coordinator finds the process that Bully would elect, with no election. The root
// of the highest possible GUID is the highest peer or its successor, so its leaf
// set has the answer. That takes O(log n) messages. Only initiators ask.
type Coordinator struct {
	coord.Place
	member

	found guid.ID
	dead  []guid.ID
	again coord.Alarm
}

// Start implements coord.Process.
func (c *Coordinator) Start() {
	c.deliver = func(origin guid.ID) {
		c.Send(origin, coord.Message{Kind: Answer, ID: overlay.Coordinator(c.Self(), c.overlay.LeafSet())})
	}
	if c.start(c.Place); c.Initiator {
		c.Ask()
	}
}

// Ask looks the coordinator up afresh, and reports it.
func (c *Coordinator) Ask() {
	c.found = guid.ID{}
	c.overlay.Route(overlay.CoordinatorKey, &wire.Parcel{})
	c.again.Set(c, max(askAgainAfter, 8*c.Delay), c.Ask)
}

// Receive implements coord.Process.
func (c *Coordinator) Receive(from guid.ID, m coord.Message) {
	if m.Kind != Answer {
		c.member.Receive(from, m)
	} else if c.found.IsZero() && !slices.Contains(c.dead, m.ID) {
		c.again.Stop()
		c.found = m.ID
		c.Report(coord.Outcome{Kind: coord.Elected, ID: m.ID})
	}
}

// Crashed implements coord.Watcher. It asks until the overlay has noticed too.
func (c *Coordinator) Crashed(peer guid.ID) {
	if c.dead = append(c.dead, peer); peer == c.found {
		c.Ask()
	}
}

// Settled implements coord.Perpetual.
func (c *Coordinator) Settled() bool { return !c.Initiator || !c.found.IsZero() }
