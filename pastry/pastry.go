// Package pastry is the interface between a ring and an application that is built
// on its routing: a message goes to the root of a key, and the application is
// called at each peer on the way.
//
// An application is a state machine, as package proc describes. So one and the same
// runs on a real peer, by dht.Node's Register, and in package testnet/simpastry.
package pastry

import (
	"errors"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// MaxData bounds the data of a routed message. For more, route a short message to
// find the peer, and Send to that.
const MaxData = 64 << 10

// ErrNoApplication says that the key's root does not run the application.
var ErrNoApplication = errors.New("the key's root does not run the application")

// Message is on its way to the root of Key: the live member whose GUID is closest.
type Message struct {
	Key guid.ID
	// Origin is the peer that routed it.
	Origin guid.ID
	// Data may be kept or replaced, but its bytes must not be changed.
	Data []byte
}

// Application is what runs under one name on the members of a ring. Its methods
// are never called two at once, and must not block. Embed Base to leave some out.
type Application interface {
	// Deliver is called at the key's root. A message is sent again when a peer on
	// its way fails or is slow, so it may come more than once.
	Deliver(m Message)
	// Forward is called at each peer that is about to pass m on to next, its origin
	// included. It may set m's Key and Data, or return false to stop it here.
	// Peers that lack the application pass messages on as they are.
	Forward(m *Message, next guid.ID) bool
	// LeafSetChanged gives the members around this peer, clockwise from it.
	LeafSetChanged(members []guid.ID)
	// Receive gets the []byte that the application on another member has sent.
	proc.Process
}

// Peer is an application's view of the member that it runs on. Use it only in the
// application's methods and timers.
//
// Its Send takes a []byte of up to 3 MiB, and reaches the application of the same
// name on a member that this one has heard of: in its leaf set, as an Origin, as a
// next hop, in a Receipt or as a sender.
type Peer interface {
	proc.Env
	// Route sends data to the root of key. done may be nil, and is otherwise called
	// once, within ten seconds. After kv.ErrUnknown the message may have arrived.
	Route(key guid.ID, data []byte, done func(Receipt, error))
	// LeafSet returns the members around this peer, clockwise from it.
	LeafSet() []guid.ID
}

// Receipt says where a message ended.
type Receipt struct {
	// Peer is the root or, if Stopped, the peer whose Forward stopped the message.
	Peer    guid.ID
	Stopped bool
}

// Base is an Application that passes all messages on and does nothing else.
type Base struct{}

// Deliver implements Application.
func (Base) Deliver(Message) {}

// Forward implements Application.
func (Base) Forward(*Message, guid.ID) bool { return true }

// LeafSetChanged implements Application.
func (Base) LeafSetChanged([]guid.ID) {}

// Receive implements Application.
func (Base) Receive(guid.ID, proc.Message) {}
