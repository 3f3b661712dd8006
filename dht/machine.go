package dht

import (
	"math/rand/v2"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// env is the real world, as a proc.Network. Only the loop may use it.
type env struct {
	n    *Node
	rand *rand.Rand
}

func newEnv(n *Node) *env { return &env{n, rand.New(rand.NewPCG(trust.Random(), trust.Random()))} }

func (e *env) Send(to guid.ID, m proc.Message) {
	if to == e.n.id {
		e.n.loop.Echo(to, m.(wire.Message))
	} else {
		e.n.transport.Send(to, m.(wire.Message))
	}
}

func (e *env) Self() guid.ID                              { return e.n.id }
func (e *env) After(d time.Duration, f func()) proc.Timer { return e.n.loop.After(d, f) }
func (e *env) Now() time.Duration                         { return e.n.loop.Now() }
func (e *env) Clock() time.Time                           { return time.Now() }
func (e *env) Rand() *rand.Rand                           { return e.rand }
func (e *env) Connected(peer guid.ID) bool                { return peer == e.n.id || e.n.transport.Connected(peer) }
func (e *env) Dial(peer guid.ID)                          { e.n.transport.Dial(peer) }

// machine is what the loop runs.
type machine struct{ *Node }

func (n machine) Flush() {
	n.core.Flush()
	n.apps.Flush()
	n.transport.Flush()

	ready := n.core.Arcs.Ready() && n.transport.Reachable()
	if ready == n.ready.Load() {
		return
	}
	if n.ready.Store(ready); ready && !n.wasReady {
		n.wasReady = true
		close(n.firstReady)
		n.events.publish(Event{Kind: EventReady, Peer: n.id})
	}
}
