package dht

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// A guest's limits are enforced here, by the member that its message reaches
// first. Members trust each other, so later hops need not know who asked.

func (n machine) Receive(from guid.ID, role Role, m wire.Message) {
	if role != Member && !n.guestMay(role, m) {
		return
	}
	if request, ok := m.(*wire.Request); ok && !permits(role, &request.Op) {
		n.core.Arcs.Deny(from, request)
		return
	}
	n.core.Receive(from, m)
}

// guestMay reports whether a message from a guest is handled at all.
func (n *Node) guestMay(role Role, m wire.Message) bool {
	if s, ok := m.(*wire.Subscribe); ok {
		return permits(role, &wire.Op{Op: kv.Op{Kind: wire.Poll}, Table: s.Table})
	}
	if !overlay.GuestMay(m) {
		return arc.GuestMay(m)
	}
	switch payload := overlay.Payload(m).(type) {
	case nil:
		return true
	case *wire.Question:
		t, known := n.topic(payload.Topic)
		return known && role.Includes(t.least)
	case *wire.FindArcs:
		return true
	}
	return false
}

// permits judges an operation that another peer asks for. What it does not name is denied.
func permits(role Role, op *wire.Op) bool {
	switch role {
	case Member:
		return true
	case Guest:
		return op.Table != wire.System
	case ReadOnly:
		// A reader may renew the upload whose chunks it is reading, but not cut it short.
		renews := op.Kind == kv.Touch && op.Table == wire.Uploads && op.TTL >= wire.ReaderGrace && op.TTL <= time.Hour
		return op.Table != wire.System && !op.Fences() && (!op.Writes() || renews)
	}
	return false
}
