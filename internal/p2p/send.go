package p2p

import (
	"fmt"
	"sync"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// maxQueued is how many bytes may wait for one peer before messages are dropped.
	maxQueued = 64 << 20
	// Raft's entries are dropped from maxQueuedEntries on. Many arcs together can fill any
	// queue, and make up for a loss within a heartbeat. A lost request costs its caller seconds.
	maxQueuedEntries = maxQueued / 2
	// pageSize is the size past which an outbox starts a new page, so that a
	// long queue is never copied to grow.
	pageSize = 128 << 10
)

// Pages are shared, so that an idle link holds none.
var pages = sync.Pool{New: func() any { return new(codec.Page) }}

// outbox holds the frames that a link's writer has yet to write.
type outbox struct {
	pages []*codec.Page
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
	named  []guid.ID
	onPeer func(guid.ID)
}

func (e *encoder) init() {
	e.onPeer = func(peer guid.ID) { e.named = append(e.named, peer) }
}

// appendFrame adds a frame to a page, and returns the length of its body.
func (e *encoder) appendFrame(p *codec.Page, m wire.Message) int {
	p.OnPeer = e.onPeer
	return p.Add(func(c *codec.Codec) { wire.Code(c, &m) })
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

func queueLimit(m wire.Message) int {
	if raft, ok := m.(*wire.Raft); ok && len(raft.Entries) > 0 {
		return maxQueuedEntries
	}
	return maxQueued
}

// enqueue encodes m straight into the link's outbox.
func (t *Transport) enqueue(l *link, m wire.Message) {
	if l.queued >= queueLimit(m) {
		t.load.dropped.Add(1)
		return
	}
	if len(l.pages) == 0 || len(l.pages[len(l.pages)-1].Buf) >= pageSize {
		l.pages = append(l.pages, pages.Get().(*codec.Page))
	}
	p := l.pages[len(l.pages)-1]
	start := p.End()
	t.encoder.named = t.encoder.named[:0]
	size := t.encoder.appendFrame(p, m)
	if size > wire.MaxFrame {
		p.Cut(start)
		t.load.dropped.Add(1)
		t.log.Error("dropped a message that is too large", "type", fmt.Sprintf("%T", m), "bytes", size)
		return
	}
	if len(t.encoder.named) > 0 && t.cfg.Identity.Role() == ring.Member {
		ahead := t.introduce(l, t.encoder.named)
		p.Insert(start, ahead)
		size += len(ahead)
	}
	l.queued += codec.HeaderSize + size
	t.load.sent.Add(1)
}

// introduce returns the frames that let l's peer reach the named peers.
func (t *Transport) introduce(l *link, named []guid.ID) []byte {
	var p codec.Page // These messages are too small to have large slices.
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
			for _, relay := range relaysOf(a) {
				if record := t.book.get(relay).record; record != nil && relay != l.peer {
					t.encoder.appendFrame(&p, record)
				}
			}
			t.encoder.appendFrame(&p, a)
		}
	}
	return p.Buf
}
