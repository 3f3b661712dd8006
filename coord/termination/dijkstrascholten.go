// Package termination detects the end of a diffusing computation: one that starts
// at a single process, and in which only a message sets an idle process to work.
package termination

import (
	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Ack is the detector's one kind of message. A computation may use any other.
const Ack = "ack"

// Terminated is the outcome that the initiator reports, once no process is at
// work and no job is in flight.
const Terminated = "terminated"

// DijkstraScholten keeps the processes that are engaged in a tree. The job that
// engages a process makes its sender the parent, and is acknowledged last: when
// the process is idle and all its own jobs are acknowledged. So the tree shrinks
// to its root just when all is over. It costs one ack per message.
type DijkstraScholten struct {
	coord.Place
	// First is the job that the one initiator starts with.
	First coord.Message
	// Work does a job. It may call send until it calls done, now or later.
	Work func(job coord.Message, send func(to guid.ID, job coord.Message), done func())

	parent  guid.ID // zero while not engaged; the initiator is its own
	working int
	deficit int // jobs sent and not acknowledged
}

// Start implements coord.Process.
func (d *DijkstraScholten) Start() {
	if d.Initiator {
		d.Receive(d.Self(), d.First)
	}
}

// Receive implements coord.Process.
func (d *DijkstraScholten) Receive(from guid.ID, m coord.Message) {
	if m.Kind == Ack {
		d.deficit--
		d.disengage()
		return
	}
	if d.parent.IsZero() {
		d.parent = from
	} else {
		d.Send(from, coord.Message{Kind: Ack})
	}
	d.working++
	d.Work(m, d.send, d.done)
}

func (d *DijkstraScholten) send(to guid.ID, job coord.Message) {
	d.deficit++
	d.Send(to, job)
}

func (d *DijkstraScholten) done() {
	d.working--
	d.disengage()
}

func (d *DijkstraScholten) disengage() {
	if d.working > 0 || d.deficit > 0 {
		return
	}
	if d.Initiator {
		d.Report(coord.Outcome{Kind: Terminated})
	} else {
		d.Send(d.parent, coord.Message{Kind: Ack})
	}
	d.parent = guid.ID{}
}
