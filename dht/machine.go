package dht

import (
	"context"
	"errors"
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

func (n machine) Receive(from guid.ID, role Role, m wire.Message) {
	if role != Member && !n.guestMay(role, m) {
		return
	}
	n.sender = Caller{ID: from, Role: role}
	n.core.Receive(from, m)
}

func (n machine) Flush() {
	n.core.Flush()
	for _, p := range n.processes {
		if f, ok := p.Process.(proc.Flusher); ok {
			f.Flush()
		}
	}
	n.transport.Flush()

	ready := n.core.Arcs.Ready()
	if ready == n.ready.Load() {
		return
	}
	if n.ready.Store(ready); ready && !n.wasReady {
		n.wasReady = true
		close(n.firstReady)
		n.events.publish(Event{Kind: EventReady, Peer: n.id})
	}
}

// linkEvents passes what the transport hears to the loop.
type linkEvents struct{ n *Node }

func (h linkEvents) Deliver(from guid.ID, role Role, batch []wire.Message, size int) {
	h.n.loop.Deliver(from, role, batch, size)
}

func (h linkEvents) LinkClosed(peer guid.ID) {
	h.tellWatchers(func(w proc.LinkWatcher) { w.LinkClosed(peer) })
}

func (h linkEvents) DialFailed(peer guid.ID) {
	h.tellWatchers(func(w proc.LinkWatcher) { w.DialFailed(peer) })
}

func (h linkEvents) tellWatchers(tell func(proc.LinkWatcher)) {
	h.n.post(func() {
		tell(h.n.core)
		for _, p := range h.n.processes {
			if w, ok := p.Process.(proc.LinkWatcher); ok {
				tell(w)
			}
		}
	})
}

// Unknown looks the peer's own GUID up. It is that key's root, so it answers,
// and its answer brings a link.
func (h linkEvents) Unknown(peer guid.ID) {
	h.n.post(func() { h.n.core.Overlay.Lookup(peer, func(guid.ID, bool) {}) })
}

func (h linkEvents) Banned(ban wire.Ban) {
	if ban.Kind == wire.BanPeer {
		h.n.events.publish(Event{Kind: EventEvicted, Peer: ban.Subject})
	}
	h.n.post(func() {
		h.n.core.Overlay.Forget(ban.Subject)
		h.n.core.Arcs.Evict(ban.Subject)
	})
}

func (h linkEvents) Refused(err error) { h.n.halt(err) }

func (h linkEvents) Vacancy(ctx context.Context) (wire.Vacancy, error) {
	gap, err := await(ctx, h.n, func(done func(*wire.Vacancy)) {
		if !h.n.core.Overlay.Ready() {
			done(nil)
			return
		}
		h.n.core.Overlay.Gap(func(middle, width guid.ID) { done(&wire.Vacancy{Middle: middle, Width: width}) })
	})
	if gap == nil {
		return wire.Vacancy{}, errors.Join(err, errors.New("not ready"))
	}
	return *gap, nil
}
