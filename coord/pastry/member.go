// Package pastry holds the algorithms that do real work in every ring: broadcast,
// the failure detector and the search for the coordinator. None is written again
// here. Each process runs the ring's own overlay, in an instance of its own, so a
// run on live peers can crash processes and leave their ring alone.
//
// IDs should be spread evenly, as GUIDs are. Time-outs are the overlay's, whatever δ is.
package pastry

import (
	"reflect"
	"strings"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// The kinds of message of a broadcast. The overlay's other messages go by the
// names of their types, such as beat, ping, route and hopack.
const (
	Spread = "broadcast"
	Echo   = "echo"
)

// member is a process with an overlay, in a ring that has formed already.
type member struct {
	overlay *overlay.Overlay
	// Each of these may be nil.
	deliver func(origin guid.ID)
	gather  func(origin guid.ID, data []byte)
	event   func(overlay.Event)
}

func (m *member) start(at coord.Place) {
	m.overlay = overlay.New(network{at.Env}, app{m}, overlay.Config{})
	m.overlay.Assume(at.Graph.Members)
}

// Receive implements coord.Process.
func (m *member) Receive(from guid.ID, carried coord.Message) {
	if message, err := wire.Decode(carried.Data); err == nil && m.overlay != nil {
		m.overlay.Receive(from, message)
	}
}

type app struct{ *member }

func (a app) Deliver(_, origin guid.ID, _ wire.Message) {
	if a.deliver != nil {
		a.deliver(origin)
	}
}

func (a app) Gather(origin guid.ID, m wire.Message, done func([]byte)) {
	if parcel, ok := m.(*wire.Parcel); ok && a.gather != nil {
		a.gather(origin, parcel.Data)
	}
	done(nil)
}

func (a app) Event(e overlay.Event) {
	if a.event != nil {
		a.event(e)
	}
}

// network carries the overlay's messages inside coord's.
type network struct{ proc.Env }

func (network) Connected(guid.ID) bool { return true }

func (network) Dial(guid.ID) {}

func (n network) Send(to guid.ID, m proc.Message) {
	n.Env.Send(to, coord.Message{Kind: kind(m), Data: wire.Append(nil, m.(wire.Message))})
}

func kind(m proc.Message) string {
	switch m := m.(type) {
	case *wire.Spread:
		return Spread
	case *wire.SpreadEcho:
		if m.Done {
			return Echo
		}
		return "working"
	case *wire.SpreadPoll:
		return "poll"
	}
	return strings.ToLower(reflect.TypeOf(m).Elem().Name())
}
