// Package coord is the model that the coordination algorithms share: a graph of
// processes, the messages between them and the outcomes that they report. Each
// algorithm is a state machine on package proc, in a package below this one.
//
// In costs, n is the number of processes, E the number of edges, D the diameter
// and δ the bound on a message's delay.
package coord

import (
	"math"
	"strconv"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// Process is one process's part in an algorithm.
type Process interface {
	// Start is called once, on every process, before any message arrives.
	Start()
	// Receive is called once for each message that arrives.
	Receive(from guid.ID, m Message)
}

// Watcher is a Process that acts on a failure detector's word.
type Watcher interface {
	// Crashed is called some time after peer has crashed.
	Crashed(peer guid.ID)
}

// Perpetual is a Process that never falls silent, such as one with heartbeats.
type Perpetual interface {
	// Settled reports whether it has nothing more to wait for.
	Settled() bool
}

// Place is all that a process is given.
type Place struct {
	proc.Env
	Graph *Graph
	// Initiator says whether the process acts before it has heard from another.
	Initiator bool
	// Delay is δ. Only algorithms with time-outs rely on it.
	Delay time.Duration
	// Report tells the process's user what it has concluded.
	Report func(Outcome)
}

// N is the number of processes.
func (p Place) N() int { return len(p.Graph.Members) }

// Neighbours lists the processes that share an edge with this one.
func (p Place) Neighbours() []guid.ID { return p.Graph.Neighbours(p.Self()) }

// Along returns the process k places along the ring: 1 is the successor and -1
// the predecessor.
func (p Place) Along(k int) guid.ID {
	n := p.N()
	return p.Graph.Members[(p.Graph.index[p.Self()]+k%n+n)%n]
}

// SendAll sends m to each of peers.
func (p Place) SendAll(peers []guid.ID, m Message) {
	for _, to := range peers {
		p.Send(to, m)
	}
}

// Alarm is a timer that has at most one call pending. The zero value has none.
type Alarm struct{ timer proc.Timer }

// Set replaces the pending call.
func (a *Alarm) Set(env proc.Env, d time.Duration, f func()) {
	a.Stop()
	a.timer = env.After(d, f)
}

// Stop drops the pending call.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// Number returns the ID that Name writes as k. Such IDs order as their numbers.
func Number(k uint32) guid.ID { return guid.ID{Hi: 1, Lo: uint64(k)} }

// Name writes an ID for people: a numbered process's number, or the start of a
// peer's GUID.
func Name(id guid.ID) string {
	if id.Lo <= math.MaxUint32 {
		return strconv.FormatUint(id.Lo, 10)
	}
	return id.Short()
}
