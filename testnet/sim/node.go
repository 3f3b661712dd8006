package sim

import (
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// Node is one run of a process, from its start to its crash. It is that
// process's proc.Network.
type Node struct {
	// X and Y place the node, for the world's Latency to use.
	X, Y float64
	// Skew is the error of the node's wall clock.
	Skew time.Duration

	world   *World
	id      guid.ID
	process proc.Process
	flusher proc.Flusher
	backlog []*event
	links   map[guid.ID]time.Duration // when each opens; nil while dials are free

	crashed, refuses, frozen, replaced bool
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Add makes a node. With the ID of a crashed node it is a restart, and like a
// new TCP connection it gets nothing that was sent to the old one.
func (w *World) Add(id guid.ID) *Node {
	n := &Node{world: w, id: id}
	if old := w.nodes[id]; old != nil {
		old.replaced = true
	}
	w.nodes[id] = n
	return n
}

// Run makes p the node's process.
func (n *Node) Run(p proc.Process) {
	n.process = p
	n.flusher, _ = p.(proc.Flusher)
}

// Do runs f at once as an event of the node's process.
func (n *Node) Do(f func()) {
	f()
	n.flush()
}

func (n *Node) flush() {
	if n.flusher != nil && !n.crashed {
		n.flusher.Flush()
	}
}

// Crash ends the node in silence, as a power cut does.
func (n *Node) Crash() { n.crashed, n.process, n.flusher, n.backlog = true, nil, nil, nil }

// Kill ends the node as kill -9 does: the given peers see their connections to
// it close, and dials to it are refused.
func (n *Node) Kill(connected ...*Node) {
	n.Crash()
	n.refuses = true
	for _, peer := range connected {
		peer.notify(n.Latency(peer), func(w proc.LinkWatcher) { w.LinkClosed(n.id) })
	}
}

func (n *Node) notify(d time.Duration, tell func(proc.LinkWatcher)) {
	if w, ok := n.process.(proc.LinkWatcher); ok {
		n.After(d, func() { tell(w) })
	}
}

// Freeze holds back the node's messages and timers, as SIGSTOP does.
func (n *Node) Freeze() { n.frozen = true }

// Thaw delivers all that Freeze held back.
func (n *Node) Thaw() {
	for _, e := range n.backlog {
		n.world.schedule(0, e)
	}
	n.frozen, n.backlog = false, nil
}

// Crashed reports whether the node has ended.
func (n *Node) Crashed() bool { return n.crashed }

// Frozen reports whether the node is frozen.
func (n *Node) Frozen() bool { return n.frozen }

// Latency is the one-way delay to another node.
func (n *Node) Latency(to *Node) time.Duration {
	if n.world.Latency == nil {
		return time.Millisecond
	}
	return n.world.Latency(n, to)
}

// Send implements proc.Env.
func (n *Node) Send(to guid.ID, m proc.Message) {
	w := n.world
	if n.crashed {
		return
	}
	if to == n.id {
		w.schedule(0, &event{node: n, from: n, message: m})
		return
	}
	var fate Fate
	if w.Fate != nil {
		fate = w.Fate(n, to, m)
	}
	peer := w.sender
	if peer == nil || peer.id != to || peer.replaced {
		peer = w.nodes[to]
	}
	if peer == nil || fate.Lost {
		return
	}
	delay := n.Latency(peer) + fate.Late
	if peer.refuses {
		n.notify(2*delay, func(w proc.LinkWatcher) { w.DialFailed(to) })
		return
	}
	delay += n.dial(peer)
	e := w.schedule(delay, &event{node: peer, from: n, message: m})
	if fate.Again > 0 {
		w.schedule(delay+fate.Again, e)
	}
}

// After implements proc.Env.
func (n *Node) After(d time.Duration, f func()) proc.Timer {
	return n.world.schedule(d, &event{node: n, call: f})
}

// Self implements proc.Env.
func (n *Node) Self() guid.ID { return n.id }

// Now implements proc.Env.
func (n *Node) Now() time.Duration { return n.world.now }

// Clock implements proc.Env.
func (n *Node) Clock() time.Time { return epoch.Add(n.world.now + n.Skew) }

// Rand implements proc.Env.
func (n *Node) Rand() *rand.Rand { return n.world.rand }
