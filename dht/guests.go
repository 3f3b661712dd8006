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
	n.sender = Caller{ID: from, Role: role}
	n.core.Receive(from, m)
}

// guestMay reports whether a message from a guest is handled at all.
func (n *Node) guestMay(role Role, m wire.Message) bool {
	if !overlay.GuestMay(m) {
		return arc.GuestMay(m)
	}
	switch payload := overlay.Payload(m).(type) {
	case nil:
		return true
	case *wire.Question:
		t, known := n.topic(payload.Topic)
		return known && role.Includes(t.least)
	default:
		return arc.GuestMay(payload)
	}
}

// allow judges an operation that another peer asks for.
func (n *Node) allow(from guid.ID, op *wire.Op) bool {
	return from != n.sender.ID || permits(n.sender.Role, op)
}

func permits(role Role, op *wire.Op) bool {
	switch {
	case role == Member:
		return true
	case role == CacheOnly || op.Table == wire.System:
		return false
	case role == ReadOnly:
		// A reader may renew the upload whose chunks it is reading, but not cut it short.
		return !op.Writes() || op.Kind == kv.Touch && op.Table == wire.Uploads && op.TTL >= wire.ReaderGrace && op.TTL <= time.Hour
	}
	return true
}
