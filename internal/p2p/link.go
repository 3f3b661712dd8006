package p2p

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// crossing is how soon after a link opens a second connection counts as the
// other side's own dial. A later one means that it has given up on the first.
const crossing = 3 * time.Second

// link is the way to one peer, from the first message for it until its
// connection ends or cannot be made. What it still holds is then lost.
type link struct {
	peer guid.ID
	// ctx ends with the link, and cuts its connections.
	ctx context.Context
	end context.CancelFunc
	// conn is nil while dialling. All writes go to it.
	conn   *connection
	opened time.Time
	// up is closed once conn is set.
	up chan struct{}
	// crossed says that a second connection is being read too.
	crossed bool

	outbox
	// told holds the serial of each address record that the peer has been sent.
	told map[guid.ID]uint64
	// parting ends the link once the outbox is written.
	parting bool
	// answered, if set, is closed by the next echo of a Pulse.
	answered chan struct{}

	// heard and owed are set by the reader. Any byte is heard, and anything but
	// a Pulse is owed a sign of life.
	heard, owed atomic.Bool
	// deaf discards what an evicted peer sends while it is being told.
	deaf atomic.Bool
	vitals
}

func (t *Transport) newLink(peer guid.ID) *link {
	l := &link{peer: peer, up: make(chan struct{}), told: map[guid.ID]uint64{}}
	l.ctx, l.end = context.WithCancel(t.ctx)
	l.wake = make(chan struct{}, 1)
	t.links[peer] = l
	return l
}

// linkTo returns the link to a peer, and starts a dial if there is none.
func (t *Transport) linkTo(peer guid.ID) *link {
	l := t.links[peer]
	if l == nil && !t.closed && peer != t.self {
		l = t.newLink(peer)
		t.spawn(func() { t.dialLink(l) })
	}
	return l
}

// Dial connects to a peer in the background.
func (t *Transport) Dial(peer guid.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.linkTo(peer)
}

// Connected reports whether a link to the peer is open.
func (t *Transport) Connected(peer guid.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.openLink(peer) != nil
}

func (t *Transport) openLink(peer guid.ID) *link {
	if l := t.links[peer]; l != nil && l.conn != nil {
		return l
	}
	return nil
}

// adopt makes an accepted connection carry the link to its peer.
func (t *Transport) adopt(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A ban may have come since the hello was judged.
	if t.closed || t.bans.ShutOut(c.ID, c.hello.Credential) {
		t.spawn(c.close)
		return
	}
	l := t.links[c.ID]
	if l != nil && l.conn != nil {
		if l.conn.hello.Boot != c.hello.Boot {
			t.cutSessions(func(s *connection) bool { return s.ID == c.ID && s.hello.Boot != c.hello.Boot })
		} else if !l.crossed && time.Since(l.opened) < crossing {
			l.crossed = true
			c.tie(l.ctx)
			t.spawn(func() { t.read(l, c) })
			return
		}
		t.drop(l)
		l = nil
	}
	if l == nil {
		l = t.newLink(c.ID)
	}
	c.tie(l.ctx)
	c.raw.gather()
	l.conn, l.opened = c, time.Now()
	close(l.up)
	t.spawn(func() { t.read(l, c) })
	t.spawn(func() { t.write(l) })
	if t.cfg.Identity.Role() == ring.Member && c.hello.Bans != t.bans.Digest() {
		t.enqueue(l, &wire.Bans{List: t.bans.List()})
	}
	if c.forgotten != nil {
		t.enqueue(l, c.forgotten)
	}
	l.signal()
}

// drop ends a link, and reports that.
func (t *Transport) drop(l *link) {
	l.end()
	if !t.forget(l) || t.closed {
		return
	}
	if l.conn != nil {
		t.handler.LinkClosed(l.peer)
	} else {
		t.handler.DialFailed(l.peer)
	}
}

// forget makes later messages for the peer start a new link.
func (t *Transport) forget(l *link) bool {
	current := t.links[l.peer] == l
	if current {
		delete(t.links, l.peer)
	}
	return current
}

// part ends an open link after a last message, and reports nothing.
func (t *Transport) part(l *link, last wire.Message) {
	t.tell(l, last)
	l.parting = true
	t.forget(l)
}

// Drain waits until all that was sent on open links is written, or ctx ends.
func (t *Transport) Drain(ctx context.Context) {
	t.mu.Lock()
	var open []*link
	for _, l := range t.links {
		if l.conn != nil {
			l.parting = true
			l.signal()
			open = append(open, l)
		}
	}
	t.closed = true
	t.mu.Unlock()
	for _, l := range open {
		select {
		case <-l.ctx.Done():
		case <-ctx.Done():
		}
	}
}
