package overlay

import (
	"cmp"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Config holds a peer's settings. A zero field takes its default.
type Config struct {
	// LeafSet is the size of the leaf set, made even, from 2 to 256: 32. The
	// ring holds together unless half that many adjacent peers die at once.
	LeafSet int
	// PerSlot is the number of peers in a slot of the table, up to 16: 3.
	PerSlot int
	// Remember bounds the peers kept from earlier lookups: 4,096. A negative
	// number keeps none.
	Remember int
	// Guest makes a peer that routes its own requests but has no place in the ring.
	Guest bool
	// Heartbeat is the time between beats: 500 ms. A silent neighbour is dead
	// after three or four of them, so a short one mistakes pauses for deaths.
	Heartbeat time.Duration
	// Upcalls, if set, are told of routed letters.
	Upcalls Upcalls
}

func (c Config) withDefaults() Config {
	c.LeafSet = (min(max(cmp.Or(c.LeafSet, 32), 2), wire.MaxPeerList/2) + 1) &^ 1
	c.PerSlot = min(max(cmp.Or(c.PerSlot, 3), 1), 16)
	c.Remember = cmp.Or(c.Remember, 4096)
	c.Heartbeat = cmp.Or(max(c.Heartbeat, 0), 500*time.Millisecond)
	return c
}

// App is what runs on top of the overlay. Its methods, and every done function,
// run on the state machine's thread but never inside a call to the overlay, so
// they may call it freely.
type App interface {
	// Deliver runs at the key's ready root, at least once unless the origin
	// crashes or no root can be reached for ten seconds.
	Deliver(key, origin guid.ID, m wire.Message)
	// Gather runs once when a broadcast reaches this peer. done may come later.
	Gather(origin guid.ID, m wire.Message, done func(reply []byte))
	// Event tells of a change in this peer's view of the ring.
	Event(e Event)
}

// Event is a change in a peer's view. Peer is zero for Ready and LeafSetChanged.
type Event struct {
	Kind Kind
	Peer guid.ID
}

// Kind tells events apart.
type Kind uint8

// The kinds of events. All that name a peer concern members of the leaf set.
const (
	Ready          Kind = iota // this peer has its place
	Joined                     // a peer entered the leaf set, perhaps again
	Suspected                  // a peer is being probed
	Alive                      // the suspicion was lifted
	Dead                       // the suspicion was confirmed
	Departed                   // a peer said goodbye, or was forgotten
	LeafSetChanged             // follows any run of Joined, Dead and Departed
)

func (k Kind) String() string {
	return [...]string{"ready", "joined", "suspected", "alive", "dead", "departed", "leaf set changed"}[k]
}
