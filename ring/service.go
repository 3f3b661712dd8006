package ring

import (
	"net"

	"github.com/kringle/kringle/guid"
)

// Caller is the peer at the other end of a connection.
type Caller struct {
	ID   guid.ID
	Role Role
	// Local says that the peer runs on this machine.
	Local bool
}

// Stream is a flow-controlled byte stream between two peers.
type Stream interface {
	net.Conn
	// CloseWrite makes the other side read EOF, after all that was written.
	CloseWrite() error
	// Reset makes the other side's reads and writes fail. Use it and not Close to
	// abandon a stream, or a writer on the other side may wait for ever.
	Reset() error
}

// Reply is one member's answer to a question that was put to the whole ring.
type Reply struct {
	Peer guid.ID
	Data []byte
}
