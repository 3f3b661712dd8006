package p2p

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// readBuffer holds one TLS record, which is all that one read returns.
	readBuffer       = 16 << 10
	progressInterval = 200 * time.Millisecond
)

// read serves one connection of a link until it ends.
func (t *Transport) read(l *link, c *connection) {
	err := c.receive(&receiver{Reader: bufio.NewReaderSize(noticing{c.pipe, l}, readBuffer), t: t, link: l, conn: c})
	t.lose(l, c)
	t.discard(c)
	t.log.Debug("connection closed", "peer", c.ID, "way", c.way, "err", err)
}

// receiver turns the frames of a connection into batches of messages.
type receiver struct {
	*bufio.Reader
	t     *Transport
	link  *link
	conn  *connection
	batch []wire.Message
	size  int
}

// frames handles messages until a frame of yamux comes, and returns that frame's size.
func (r *receiver) frames() (int, error) {
	for {
		header, err := r.Peek(codec.HeaderSize)
		if err != nil {
			return 0, err
		}
		marked := binary.BigEndian.Uint32(header)
		size, err := codec.BodySize(header, wire.MaxFrame)
		_, _ = r.Discard(codec.HeaderSize)
		if marked&yamuxFrame != 0 {
			return int(marked &^ yamuxFrame), nil
		}
		if err != nil {
			return 0, err
		}
		// Each frame has memory of its own, because messages point into it and may be kept.
		body := make([]byte, size)
		if err := r.readBody(body); err != nil {
			return 0, err
		}
		if err := r.handle(body); err != nil {
			return 0, err
		}
	}
}

// readBody delivers a Pulse now and then while a large message arrives. On a slow
// line that takes seconds, and the sender's heartbeats wait behind it.
func (r *receiver) readBody(body []byte) error {
	var pulsed time.Time
	for piece := range slices.Chunk(body, 2*readBuffer) {
		if _, err := io.ReadFull(r, piece); err != nil || len(piece) == len(body) {
			return err
		}
		if pulsed.IsZero() {
			pulsed = time.Now()
		} else if time.Since(pulsed) > progressInterval {
			pulsed = time.Now()
			r.t.handler.Deliver(r.conn.ID, r.conn.Role, []wire.Message{&wire.Pulse{}}, 0)
		}
	}
	return nil
}

func (r *receiver) handle(body []byte) error {
	t, c := r.t, r.conn
	if r.link.deaf.Load() {
		return nil
	}
	m, err := wire.Decode(body)
	if err != nil {
		t.complain("closed a link that carried a malformed message", c.ID.String(), err)
		return err
	}
	if !t.control(r.link, c, m) {
		r.batch = append(r.batch, m)
		r.size += len(body)
	}
	if len(r.batch) > 0 && !holdsFrame(r.Reader) {
		t.load.received.Add(uint64(len(r.batch)))
		t.load.bytesReceived.Add(uint64(r.size))
		t.handler.Deliver(c.ID, c.Role, r.batch, r.size)
		clear(r.batch)
		r.batch, r.size = r.batch[:0], 0
	}
	return nil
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
	case *wire.Name:
		t.book.setName(c.ID, m.Text)
	case *wire.Epochs:
		if trusted {
			t.mergeEpochs(m)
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
