// Package proc is all that a protocol may do: send, set a timer, read the time
// and draw a random number. A protocol written against it has no goroutine,
// clock or socket of its own, so the same code runs on a real network and in
// the seeded simulator.
//
// A process is never entered twice at once, and no method of Env calls back
// into the process before it returns.
package proc

import (
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/guid"
)

// Message is what processes exchange. Nobody may change one after it is sent,
// because the simulator hands the receiver the sender's value.
type Message any

// Env is a process's view of the world.
type Env interface {
	// Self is the process's own ID.
	Self() guid.ID
	// Send never blocks. The message may be lost, late or repeated.
	Send(to guid.ID, m Message)
	// After calls f once d has passed.
	After(d time.Duration, f func()) Timer
	// Now is a monotonic time with an arbitrary start.
	Now() time.Duration
	// Clock is the machine's wall clock, which may be wrong and may jump.
	Clock() time.Time
	// Rand is the only source of chance that replays from a seed.
	Rand() *rand.Rand
}

// Timer is a pending call.
type Timer interface {
	// Stop makes sure that the call does not happen, if it has not yet.
	Stop()
}

// Process is a protocol's state machine.
type Process interface {
	Receive(from guid.ID, m Message)
}

// Network is an Env that tells what a first message to a peer would cost.
type Network interface {
	Env
	// Connected reports whether Send would need no dial.
	Connected(peer guid.ID) bool
	// Dial connects in the background.
	Dial(peer guid.ID)
}

// LinkWatcher is a Process that wants news of its connections.
type LinkWatcher interface {
	// LinkClosed is a reason to probe the peer, not proof of its death.
	LinkClosed(peer guid.ID)
	// DialFailed says that none of the peer's addresses led to it.
	DialFailed(peer guid.ID)
}

// Flusher is a Process that batches its work. Flush is called after each run of
// events, before the process goes idle.
type Flusher interface {
	Flush()
}
