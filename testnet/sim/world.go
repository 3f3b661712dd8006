// Package sim is a seeded discrete-event simulator for processes written on
// package proc. It has no goroutines, so a seed replays exactly.
package sim

import (
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// Fate is what the network does to one message. The zero value delivers it.
type Fate struct {
	Lost bool
	// Late is added to the latency, so later messages may overtake this one.
	Late time.Duration
	// Again, if above zero, delivers a second copy that long after the first.
	Again time.Duration
}

// World is a set of nodes, the network between them and one clock.
type World struct {
	// Latency is the one-way delay between two nodes: 1 ms if nil.
	Latency func(from, to *Node) time.Duration
	// Fate, if set, sees every message between two nodes as it is sent.
	Fate func(from *Node, to guid.ID, m proc.Message) Fate

	rand  *rand.Rand
	now   time.Duration
	queue queue
	nodes map[guid.ID]*Node
	// sender sent the latest message. An answer to it needs no search of nodes.
	sender *Node
}

// New returns an empty world.
func New(seed uint64) *World {
	return &World{rand: rand.New(rand.NewPCG(seed, 0)), nodes: map[guid.ID]*Node{}, queue: queue{piles: map[time.Duration][]slot{}}}
}

// Rand is the world's only source of chance.
func (w *World) Rand() *rand.Rand { return w.rand }

// Now is the time since the world began.
func (w *World) Now() time.Duration { return w.now }

// Node returns the latest node with that ID, or nil.
func (w *World) Node(id guid.ID) *Node { return w.nodes[id] }

// After calls f once d has passed, outside any node.
func (w *World) After(d time.Duration, f func()) proc.Timer {
	return w.schedule(d, &event{call: f})
}

func (w *World) schedule(d time.Duration, e *event) *event {
	w.queue.push(w.now+max(d, 0), e)
	return e
}

// Run lets d pass.
func (w *World) Run(d time.Duration) { w.RunUntil(func() bool { return false }, d) }

// RunUntil runs until done holds, which it asks after every event, or until
// limit has passed. It reports whether done held.
func (w *World) RunUntil(done func() bool, limit time.Duration) bool {
	end := w.now + limit
	for !done() {
		if at, ok := w.queue.peek(); !ok || at > end {
			w.now = end
			return false
		}
		next := w.queue.pop()
		w.now = next.at
		next.event.happen()
	}
	return true
}

// Idle reports whether no message or timer is pending.
func (w *World) Idle() bool {
	_, pending := w.queue.peek()
	return !pending
}

// event is a timer if call is set, and otherwise a message.
type event struct {
	node    *Node
	call    func()
	from    *Node
	message proc.Message
	stopped bool
}

func (e *event) Stop() { e.stopped, e.call = true, nil }

// void reports whether the event can no longer have any effect.
func (e *event) void() bool { return e.stopped || e.node != nil && e.node.crashed }

func (e *event) happen() {
	n := e.node
	switch {
	case e.void():
	case n == nil:
		e.call()
	case n.frozen:
		n.backlog = append(n.backlog, e)
	case e.call != nil:
		n.Do(e.call)
	case n.process != nil:
		n.world.sender = e.from
		n.process.Receive(e.from.id, e.message)
		n.flush()
	}
}
