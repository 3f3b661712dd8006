package p2p

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// WriteFrame writes body with its length ahead.
func WriteFrame(w io.Writer, body []byte) error {
	frame := make([]byte, 0, codec.HeaderSize+len(body))
	_, err := w.Write(append(binary.BigEndian.AppendUint32(frame, uint32(len(body))), body...))
	return err
}

// ReadFrame reads what WriteFrame wrote, if it is at most limit bytes long.
func ReadFrame(r io.Reader, limit int) ([]byte, error) {
	var header [codec.HeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	return readBody(r, binary.BigEndian.Uint32(header[:]), limit)
}

// readBody gives each frame memory of its own, because messages point into it
// and may be kept for long.
func readBody(r io.Reader, size uint32, limit int) ([]byte, error) {
	if uint64(size) > uint64(limit) {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return body, err
}

// versionError reports a peer whose wire version differs.
type versionError struct{ theirs byte }

func (e versionError) Error() string {
	return fmt.Sprintf("it speaks wire version %d and this peer speaks %d; upgrade the older of the two", e.theirs, wire.Version)
}

// say writes a message of the handshake. The wire version comes first, and
// will in every version, so that any two peers can tell that they differ.
func (c *connection) say(m wire.Message) error {
	return WriteFrame(c.first, wire.Append([]byte{wire.Version}, m))
}

// hear reads a message of the handshake.
func (c *connection) hear() (wire.Message, error) {
	body, err := ReadFrame(c.first, strangerBytes)
	switch {
	case err != nil:
		return nil, err
	case len(body) == 0:
		return nil, io.ErrUnexpectedEOF
	case body[0] != wire.Version:
		return nil, versionError{body[0]}
	}
	return wire.Decode(body[1:])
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
