// Package snapshot records a consistent global state of a running computation.
package snapshot

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Marker is the snapshot's one kind of message. A computation may use any other.
const Marker = "marker"

// Part is one process's share of a snapshot.
type Part[S any] struct {
	State S
	// InFlight holds the messages that were on their way to this process.
	InFlight []coord.Letter
}

// ChandyLamport takes one snapshot, on reliable FIFO channels. A process records
// its state when it first sees a marker, and at once sends a marker on each of
// its channels. What arrives on a channel between then and that channel's marker
// was in flight. It costs one marker per channel: 2E.
type ChandyLamport[S any] struct {
	coord.Place
	// Computation is the process being observed. It sends for itself.
	Computation coord.Process
	// State returns a copy of the computation's state.
	State func() S
	// Done gets this process's part, once it is complete.
	Done func(Part[S])

	part Part[S]
	open map[guid.ID]bool // channels whose marker is yet to come; nil before recording
}

// Start implements coord.Process.
func (c *ChandyLamport[S]) Start() { c.Computation.Start() }

// Record begins the snapshot, unless it has begun. Any processes may call it,
// between the computation's steps.
func (c *ChandyLamport[S]) Record() {
	if c.open != nil {
		return
	}
	c.part.State, c.open = c.State(), map[guid.ID]bool{}
	for _, peer := range c.Neighbours() {
		c.open[peer] = true
		c.Send(peer, coord.Message{Kind: Marker})
	}
	c.finish()
}

// Receive implements coord.Process.
func (c *ChandyLamport[S]) Receive(from guid.ID, m coord.Message) {
	if m.Kind == Marker {
		c.Record()
		delete(c.open, from)
		c.finish()
		return
	}
	if c.open[from] {
		c.part.InFlight = append(c.part.InFlight, coord.Letter{Peer: from, Message: m})
	}
	c.Computation.Receive(from, m)
}

func (c *ChandyLamport[S]) finish() {
	if len(c.open) == 0 {
		c.Done(c.part)
	}
}
