package p2p

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// link is the way to one peer, from the first message for it until its
// connection ends or cannot be made. What it still holds is then lost.
type link struct {
	peer guid.ID
	// ctx ends with the link, and cuts its connections.
	ctx context.Context
	end context.CancelFunc
	// dialling ends once conn is set, or with the link. failure then says why it is not.
	dialling     context.Context
	stopDialling context.CancelFunc
	failure      error
	// conn is nil while dialling. All writes go to it.
	conn   *connection
	opened time.Time
	// spares are read too, for the peer may write to one of them.
	spares []*connection

	verdict verdict
	// relays says that the peer relays for this one.
	relays bool
	// straightening is held during a dial that would replace a relayed connection,
	// and punching says that it is a punch.
	straightening sync.Mutex
	punching      bool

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
	l := &link{peer: peer, told: map[guid.ID]uint64{}}
	l.ctx, l.end = context.WithCancel(t.ctx)
	l.dialling, l.stopDialling = context.WithCancel(l.ctx)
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

func (l *link) connections() []*connection { return append([]*connection{l.conn}, l.spares...) }

// await returns the connection of the link to a peer, once there is one.
func (t *Transport) await(ctx context.Context, peer guid.ID) (*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.linkTo(peer)
	if l == nil {
		return nil, net.ErrClosed
	}
	// The patrol then notices a peer that has frozen.
	l.used = true
	if l.conn == nil {
		t.mu.Unlock()
		select {
		case <-l.dialling.Done():
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	if l.conn == nil {
		return nil, cmp.Or(ctx.Err(), l.failure, net.ErrClosed)
	}
	return l.conn, nil
}

// answering is await for a peer that must also show that it is still there.
func (t *Transport) answering(ctx context.Context, peer guid.ID) (*connection, error) {
	c, err := t.await(ctx, peer)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	l := t.openLink(peer)
	t.mu.Unlock()
	if l == nil || !t.echoes(ctx, l) {
		return nil, errors.New("it does not answer")
	}
	return c, nil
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
