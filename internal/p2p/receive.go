package p2p

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// readBuffer holds one TLS record, which is all that one read returns.
const readBuffer = 16 << 10

// read serves one connection of a link until it ends.
func (t *Transport) read(l *link, c *connection) {
	err := t.readFrames(l, c)
	t.mu.Lock()
	if l.conn == c {
		t.drop(l)
	}
	t.mu.Unlock()
	c.close()
	t.log.Debug("link closed", "peer", c.ID, "err", err)
}

func (t *Transport) readFrames(l *link, c *connection) error {
	r := bufio.NewReaderSize(noticing{c.first, l}, readBuffer)
	var batch []wire.Message
	size := 0
	for {
		body, err := codec.ReadFrame(r, wire.MaxFrame)
		if err != nil {
			return err
		}
		if l.deaf.Load() {
			continue
		}
		m, err := wire.Decode(body)
		if err != nil {
			t.complain("closed a link that carried a malformed message", c.ID.String(), err)
			return err
		}
		if !t.control(l, c, m) {
			batch, size = append(batch, m), size+len(body)
		}
		if len(batch) > 0 && !holdsFrame(r) {
			t.load.received.Add(uint64(len(batch)))
			t.load.bytesReceived.Add(uint64(size))
			t.handler.Deliver(c.ID, c.Role, batch, size)
			clear(batch)
			batch, size = batch[:0], 0
		}
	}
}

// holdsFrame reports whether another frame can be read without waiting.
func holdsFrame(r *bufio.Reader) bool {
	if r.Buffered() < codec.HeaderSize {
		return false
	}
	header, _ := r.Peek(codec.HeaderSize)
	return uint64(binary.BigEndian.Uint32(header)) <= uint64(r.Buffered()-codec.HeaderSize)
}

var pulseSize = codec.HeaderSize + len(wire.Append(nil, &wire.Pulse{}))

// noticing counts bytes as signs of life, so that a big message on a slow
// network does not look like silence.
type noticing struct {
	io.Reader
	link *link
}

func (r noticing) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.link.heard.Store(true)
	if n > pulseSize {
		r.link.owed.Store(true)
	}
	return n, err
}

// control handles m if it is one of the transport's own messages.
func (t *Transport) control(l *link, c *connection, m wire.Message) bool {
	trusted := c.Role == ring.Member
	switch m := m.(type) {
	case *wire.Pulse:
		t.onPulse(l, m)
	case *wire.Seek:
		if trusted || m.Seeker == c.ID {
			t.onSeek(l, m)
		}
	case *wire.Hangup:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forget(l)
		l.end()
	case *wire.Address:
		if trusted {
			t.onAddress(m, c.ID)
		}
	case *wire.Via:
		if trusted {
			t.via.Add(m.Guest, c.ID)
		}
	case *wire.Bans:
		if trusted {
			if err := t.Ban(m.List...); err != nil {
				t.complain("could not keep an eviction", c.ID.String(), err)
			}
		}
	case *wire.Opaque:
		l.owed.Store(true)
		t.log.Debug("ignored a message of a later release", "peer", c.ID, "tag", m.Tag)
	case *wire.Judgement:
		t.obey(c, m.Ruling)
	default:
		if !l.owed.Load() {
			l.owed.Store(true)
		}
		return false
	}
	return true
}
