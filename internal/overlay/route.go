package overlay

import (
	"maps"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/routing"
)

const (
	// routeLife is how long a peer keeps trying to pass a message on.
	routeLife = 10 * time.Second
	// maxFlights bounds the messages in a peer's care. Past it the peer stops
	// acknowledging hops, so that senders go around it.
	maxFlights = 1 << 14
)

// flight is a routed message that no next hop has acknowledged yet.
type flight struct {
	route wire.Route // as it came, but with this peer's Seq
	from  guid.ID
	born  time.Duration
	next  guid.ID // zero while it is held
	timer proc.Timer
	// offered says that the application has seen it here.
	offered bool
}

func (o *Overlay) onRoute(from guid.ID, m *wire.Route) {
	if len(o.flights) >= maxFlights || m.Hops == 0 || m.Hops > wire.MaxHops || len(m.Path) > wire.MaxHops {
		return
	}
	route := *m
	if route.Hops == 1 {
		route.Origin = from // so that a guest cannot speak in another's name
	}
	next := o.carry(route, from)
	o.net.Send(from, &wire.HopAck{Seq: m.Seq, Echo: m.Sent, Next: next})
}

// carry takes a message into this peer's care, and returns its next hop, if any.
func (o *Overlay) carry(route wire.Route, from guid.ID) guid.ID {
	route.Seq = o.nextSeq()
	f := &flight{route: route, from: from, born: o.net.Now()}
	o.flights[route.Seq] = f
	o.forward(f)
	return f.next
}

// forward sends a message one hop on, delivers it, or holds it until this peer
// can tell which of the two is right.
func (o *Overlay) forward(f *flight) {
	m := f.route
	var except guid.ID
	if m.Purpose == wire.RouteJoin {
		except = m.Origin // The ring may still list an earlier run of the joiner.
	}
	f.next = guid.ID{}
	if o.since(f.born) > routeLife {
		delete(o.flights, m.Seq)
		return
	}
	var rule Rule
	if o.phase >= greeting {
		f.next, rule = o.nextHop(m.Key, except)
	}
	switch {
	case !f.next.IsZero() && m.Purpose == wire.RouteLetter && !f.offered:
		o.offer(f)
	case !f.next.IsZero():
		m.Hops, m.Sent = m.Hops+1, o.net.Now()
		if m.Purpose == wire.RouteTrace {
			m.Path = append(slices.Clip(m.Path), wire.Step{Peer: f.next, Rule: uint8(rule)})
		}
		f.timer = o.net.After(o.hopTimeout(f.next), func() { o.hopTimedOut(f) })
		o.net.Send(f.next, &m)
	case o.isRoot(m.Key, except):
		delete(o.flights, m.Seq)
		o.arrive(m, f.from)
	default:
		o.held = append(o.held, f)
	}
}

func (o *Overlay) hopTimedOut(f *flight) {
	if p := o.check(f.next); p != nil {
		o.markOverdue(f.next, p)
	} else {
		o.dropHint(f.next)
	}
	o.forward(f)
}

// release looks at the held messages again.
func (o *Overlay) release() {
	held := o.held
	o.held = nil
	for _, f := range held {
		if o.flights[f.route.Seq] == f {
			o.forward(f)
		}
	}
}

// reroute holds the messages on their way to a dead peer, for release to send on.
func (o *Overlay) reroute(dead guid.ID) {
	if len(o.flights) == 0 {
		return
	}
	for _, seq := range slices.Sorted(maps.Keys(o.flights)) {
		if f := o.flights[seq]; f.next == dead {
			f.timer.Stop()
			f.next = guid.ID{}
			o.held = append(o.held, f)
		}
	}
}

func (o *Overlay) onHopAck(from guid.ID, m *wire.HopAck) {
	if f := o.flights[m.Seq]; f != nil && f.timer != nil {
		f.timer.Stop()
		delete(o.flights, m.Seq)
	}
	if m.Seq == 0 {
		return // of a knock: the contact may not be in a ring yet itself
	}
	o.sample(from, m.Echo)
	// The next hop's own choice mends a slot that has lost an entry, for free.
	if !o.shuns(m.Next) && !o.covers(m.Next) && o.findLost(m.Next) == nil {
		o.table.Offer(m.Next, routing.Unmeasured)
	}
}

// arrive runs at the root.
func (o *Overlay) arrive(m wire.Route, via guid.ID) {
	answer := &wire.Arrived{Request: m.Request, Path: m.Path}
	if via != m.Origin {
		answer.Via = via
	}
	switch m.Purpose {
	case wire.RouteJoin:
		if m.Origin != o.self {
			o.admit(m)
		}
		return
	case wire.RouteVisit:
		o.net.Send(m.Origin, &wire.Welcome{LeafSet: o.leafs.Members()})
		return
	case wire.RouteLetter:
		o.deliverLetter(m, answer)
		return
	case wire.RouteRate:
		answer.Need = o.rate(m)
	case wire.RouteDeliver:
		if m.Payload != nil {
			o.later(func() { o.app.Deliver(m.Key, m.Origin, m.Payload) })
		}
	}
	o.answer(m.Origin, answer)
}

func (o *Overlay) answer(origin guid.ID, answer *wire.Arrived) {
	if origin == o.self {
		o.onArrived(o.self, answer)
	} else {
		o.net.Send(origin, answer)
	}
}
