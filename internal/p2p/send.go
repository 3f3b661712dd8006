package p2p

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// maxQueued is how many bytes may wait for one peer before messages are dropped.
	maxQueued = 32 << 20
	// pageSize is the size past which an outbox starts a new page, so that a
	// long queue is never copied to grow.
	pageSize = 128 << 10
	// largeSize is the size from which a byte slice is not worth copying.
	largeSize = 32 << 10
)

// page is a run of frames, but for the large byte slices in them. Nobody changes
// what was sent, so those are written from where they are.
type page struct {
	frames []byte
	large  []insert
}

type insert struct {
	at   int
	data []byte
}

// Pages are shared, so that an idle link holds none.
var pages = sync.Pool{New: func() any { return new(page) }}

// outbox holds the frames that a link's writer has yet to write.
type outbox struct {
	pages []*page
	// queued also counts what the writer is writing.
	queued int
	// listed says that the link is in the transport's unflushed list.
	listed bool
	// writing says that the writer, or Flush, has the connection.
	writing bool
	wake    chan struct{}
}

func (o *outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// encoder frames messages, and notes the peers that they name.
type encoder struct {
	codec codec.Codec
	named []guid.ID
	large []insert
}

func (e *encoder) init() {
	e.codec.OnPeer = func(peer guid.ID) { e.named = append(e.named, peer) }
	e.codec.Divert = func(data []byte) bool {
		if len(data) >= largeSize {
			e.large = append(e.large, insert{len(e.codec.Buf), data})
		}
		return len(data) >= largeSize
	}
}

// appendFrame adds a frame to a page, and returns the length of its body.
func (e *encoder) appendFrame(p *page, m wire.Message) int {
	start, inserts := len(p.frames), len(p.large)
	e.codec.Buf, e.large = append(p.frames, 0, 0, 0, 0), p.large
	wire.Code(&e.codec, &m)
	p.frames, p.large, e.codec.Buf, e.large = e.codec.Buf, e.large, nil, nil
	size := len(p.frames) - start - headerSize
	for _, in := range p.large[inserts:] {
		size += len(in.data)
	}
	binary.BigEndian.PutUint32(p.frames[start:], uint32(size))
	return size
}

// Send queues a message until the next Flush. It never blocks, and dials if it must.
func (t *Transport) Send(to guid.ID, m wire.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.linkTo(to)
	if l == nil {
		return
	}
	l.used = true
	t.enqueue(l, m)
	if !l.listed {
		l.listed = true
		t.unflushed = append(t.unflushed, l)
	}
}

// tell sends one of the transport's own messages at once.
func (t *Transport) tell(l *link, m wire.Message) {
	t.enqueue(l, m)
	l.signal()
}

func (t *Transport) tellAll(m wire.Message) {
	for _, l := range t.links {
		t.tell(l, m)
	}
}

// enqueue encodes m straight into the link's outbox.
func (t *Transport) enqueue(l *link, m wire.Message) {
	if l.queued >= maxQueued {
		t.load.dropped.Add(1)
		return
	}
	if len(l.pages) == 0 || len(l.pages[len(l.pages)-1].frames) >= pageSize {
		l.pages = append(l.pages, pages.Get().(*page))
	}
	p := l.pages[len(l.pages)-1]
	start, inserts := len(p.frames), len(p.large)
	t.encoder.named = t.encoder.named[:0]
	size := t.encoder.appendFrame(p, m)
	if size > wire.MaxFrame {
		p.frames, p.large = p.frames[:start], p.large[:inserts]
		t.load.dropped.Add(1)
		t.log.Error("dropped a message that is too large", "type", fmt.Sprintf("%T", m), "bytes", size)
		return
	}
	if len(t.encoder.named) > 0 && t.cfg.Identity.Role() == ring.Member {
		ahead := t.introduce(l, t.encoder.named)
		p.frames, size = slices.Insert(p.frames, start, ahead...), size+len(ahead)
		for i := inserts; i < len(p.large); i++ {
			p.large[i].at += len(ahead)
		}
	}
	l.queued += headerSize + size
	t.load.sent.Add(1)
}

// introduce returns the frames that let l's peer reach the named peers.
func (t *Transport) introduce(l *link, named []guid.ID) []byte {
	var p page // These messages are too small to have large slices.
	for _, peer := range named {
		if peer == l.peer || peer == t.self {
			continue
		}
		if a := t.book.get(peer).record; a == nil {
			if t.openLink(peer) != nil || t.via.Contains(peer) {
				t.encoder.appendFrame(&p, &wire.Via{Guest: peer})
			}
		} else if l.told[peer] != a.Serial {
			if len(l.told) >= bookSize/8 {
				clear(l.told)
			}
			l.told[peer] = a.Serial
			t.encoder.appendFrame(&p, a)
		}
	}
	return p.frames
}
