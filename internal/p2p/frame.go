package p2p

import (
	"fmt"
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// handshakeFormat is the first byte of each message of a handshake. Wire version 1
// had its number there, so its peers can tell why they do not link. Since then
// the hello names the versions, and this byte stays.
const handshakeFormat = 2

// versionError reports a peer with which this one has no wire version in common.
type versionError struct{ theirs wire.Versions }

func (e versionError) Error() string {
	if e.theirs.Latest < wire.Spoken.Oldest {
		return fmt.Sprintf("it runs an older release, with wire version %d, and this peer needs %d; stop it and upgrade it", e.theirs.Latest, wire.Spoken.Oldest)
	}
	return fmt.Sprintf("it runs a newer release, which needs wire version %d, and this peer has %d; upgrade this peer", e.theirs.Oldest, wire.Spoken.Latest)
}

// say writes a message of the handshake.
func (c *connection) say(m wire.Message) error {
	return codec.WriteFrame(c.pipe, wire.Append([]byte{handshakeFormat}, m))
}

// hear reads a message of the handshake. It refuses a hello with no version in common.
func (c *connection) hear() (wire.Message, error) {
	body, err := codec.ReadFrame(c.pipe, strangerBytes)
	switch {
	case err != nil:
		return nil, err
	case len(body) == 0:
		return nil, io.ErrUnexpectedEOF
	case body[0] != handshakeFormat:
		return nil, versionError{wire.Versions{Oldest: uint64(body[0]), Latest: uint64(body[0])}}
	}
	m, err := wire.Decode(body[1:])
	if hello, ok := m.(*wire.Hello); ok {
		if _, agreed := wire.Spoken.Agree(hello.Versions); !agreed {
			return nil, versionError{hello.Versions}
		}
	}
	return m, err
}

// expect reads a message of one type. A refusal in its place is the error.
func expect[M wire.Message](c *connection) (want M, err error) {
	m, err := c.hear()
	if err != nil {
		return want, err
	}
	if v, ok := m.(*wire.Judgement); ok && v.Ruling != wire.Accepted {
		return want, refusal(v.Ruling)
	}
	want, ok := m.(M)
	if !ok {
		return want, fmt.Errorf("got %T in place of %T", m, want)
	}
	return want, nil
}

// refusal is a ruling against this peer.
type refusal wire.Ruling

func (r refusal) Error() string { return "it says of this peer that " + explain(wire.Ruling(r)) }

func explain(r wire.Ruling) string {
	switch r {
	case wire.OtherRing:
		return "it belongs to another ring"
	case wire.Forged:
		return "its credential or ticket is not the ring's"
	case wire.ShutOut:
		return "it was evicted, or has left"
	case wire.SecondCopy:
		return "another copy of it is running"
	case wire.TicketExpired:
		return "its ticket has expired"
	case wire.TicketRevoked:
		return "its ticket was revoked"
	case wire.NotNow:
		return "it must try again later"
	}
	return fmt.Sprintf("ruling %d", r)
}
