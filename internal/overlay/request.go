package overlay

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// requestTries is how often the origin sends a message within routeLife. Hops
// are acknowledged, so only the crash of a peer on the way makes it send again.
const requestTries = 3

// request is a routed message whose origin waits to hear from the root.
type request struct {
	route wire.Route
	tries int
	timer proc.Timer
	done  func(root guid.ID, answer *wire.Arrived) // both zero on failure; may be nil
}

// Hop is a peer on a route, and the rule that chose it.
type Hop struct {
	Peer guid.ID
	Rule Rule
}

// Route has the key's root Deliver m. The message is dropped if this peer has
// 16,384 others on their way.
func (o *Overlay) Route(key guid.ID, m wire.Message) {
	o.request(wire.Route{Key: key, Purpose: wire.RouteDeliver, Payload: m}, nil)
}

// Lookup finds a key's root, or fails within ten seconds.
func (o *Overlay) Lookup(key guid.ID, done func(root guid.ID, ok bool)) {
	o.request(wire.Route{Key: key, Purpose: wire.RouteLookup}, func(root guid.ID, answer *wire.Arrived) {
		done(root, answer != nil)
	})
}

// Trace is Lookup with the whole route: this peer first, the root last. The
// root is not remembered, so looking at a route does not shorten it.
func (o *Overlay) Trace(key guid.ID, done func(hops []Hop, ok bool)) {
	route := wire.Route{Key: key, Purpose: wire.RouteTrace, Path: []wire.Step{{Peer: o.self}}}
	o.request(route, func(_ guid.ID, answer *wire.Arrived) {
		if answer == nil || len(answer.Path) == 0 {
			done(nil, false)
			return
		}
		hops := make([]Hop, len(answer.Path))
		for i, step := range answer.Path {
			hops[i] = Hop{step.Peer, Rule(step.Rule)}
		}
		done(hops, true)
	})
}

func (o *Overlay) request(route wire.Route, done func(guid.ID, *wire.Arrived)) {
	route.Origin, route.Request = o.self, o.nextSeq()
	r := &request{route: route, done: done}
	if len(o.requests) >= maxFlights {
		o.finish(r, guid.ID{}, nil)
		return
	}
	o.requests[route.Request] = r
	o.attempt(r)
}

func (o *Overlay) attempt(r *request) {
	if r.tries++; r.tries > requestTries {
		o.finish(r, guid.ID{}, nil)
		return
	}
	r.timer = o.net.After((routeLife / requestTries).Truncate(time.Millisecond), func() { o.attempt(r) })
	if o.cfg.Guest && o.leafs.Len() == 0 {
		o.callBack()
	}
	if len(o.flights) < maxFlights {
		o.carry(r.route, guid.ID{})
	}
}

// callBack tries every lost peer now. A guest that has just woken up cannot
// wait for their turn.
func (o *Overlay) callBack() {
	for i := range o.lost {
		if l := &o.lost[i]; o.since(l.tried) > o.cfg.Heartbeat/5 {
			o.retry(l)
		}
	}
}

func (o *Overlay) onArrived(from guid.ID, m *wire.Arrived) {
	r := o.requests[m.Request]
	if r == nil {
		return
	}
	r.timer.Stop()
	if p := r.route.Purpose; p == wire.RouteDeliver || p == wire.RouteLookup {
		o.learn(r.route.Key, from, m.Via)
	}
	o.finish(r, from, m)
}

func (o *Overlay) finish(r *request, root guid.ID, answer *wire.Arrived) {
	delete(o.requests, r.route.Request)
	if r.done != nil {
		o.later(func() { r.done(root, answer) })
	}
}
