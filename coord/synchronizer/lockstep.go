package synchronizer

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// LockStep runs one tick of all processes with no network, and returns how many
// messages they sent. It defines the result that a synchronizer must give.
// Processes are in the order of g.Members.
func LockStep(g *coord.Graph, processes []coord.Synchronous, tick int) (sent int) {
	inboxes := make([][]coord.Letter, len(processes))
	for i, p := range processes {
		for seq, l := range p.Send(tick) {
			to := g.Index(l.Peer)
			l.Peer, l.Seq = g.Members[i], seq
			inboxes[to] = append(inboxes[to], l)
			sent++
		}
	}
	for i, p := range processes {
		p.Receive(tick, inOrder(inboxes[i]))
	}
	return sent
}

// Clocked is lock-step on a network that is itself synchronous: all processes
// start at one instant, their clocks agree, and a message takes less than δ. It
// sends nothing of its own. Only a simulator offers such a network.
type Clocked struct{ Job }

// Start implements coord.Process.
func (c *Clocked) Start() {
	if c.open() {
		c.After(c.Delay, func() {
			c.close()
			c.Start()
		})
	}
}

// Receive implements coord.Process.
func (c *Clocked) Receive(from guid.ID, m coord.Message) { c.keepIfInTime(from, m) }
