package p2p

import (
	"context"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// seekTimeout is how long others get to supply an address, or a guest to call.
	seekTimeout = 2 * time.Second
	// seekInterval spaces the questions about a peer whose addresses fail.
	seekInterval = 5 * time.Second
	seekFanOut   = 8
	maxSeekHops  = 8
)

// lookUp waits until the book has a record of a peer, and asks linked members if it has none.
func (t *Transport) lookUp(ctx context.Context, peer guid.ID) error {
	if t.book.get(peer).record != nil {
		return nil
	}
	t.seek(peer, 0)
	if !t.via.Contains(peer) {
		t.handler.Unknown(peer)
	}
	ctx, cancel := context.WithTimeout(ctx, seekTimeout)
	defer cancel()
	if !t.book.awaitChange(ctx, peer, nil) {
		return errNoAddress
	}
	return nil
}

// seekLater asks whether a peer that does not answer has moved, and meets those
// who answered in its place: members may have swapped their addresses. It
// reports whether it was time for that.
func (t *Transport) seekLater(peer guid.ID, failure error) bool {
	tried := t.book.get(peer)
	if tried.record == nil || time.Since(tried.sought) < seekInterval {
		return false
	}
	t.book.amend(peer, func(e *entry) { e.sought = time.Now() })
	t.seek(peer, tried.record.Serial)
	t.MeetAll(takenAddresses(failure))
	return true
}

func (t *Transport) seek(peer guid.ID, serial uint64) {
	m := &wire.Seek{Target: peer, Seeker: t.self, Serial: serial}
	via, hinted := t.via.Get(peer)
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.openLink(via); hinted && l != nil {
		t.tell(l, m)
	}
	for _, l := range t.memberLinks(seekFanOut) {
		if l.peer != via {
			t.tell(l, m)
		}
	}
}

// memberLinks returns open links to members, picked at random.
func (t *Transport) memberLinks(limit int) (links []*link) {
	for _, l := range t.links {
		if len(links) == limit {
			break
		}
		if l.conn != nil && l.conn.Role == ring.Member {
			links = append(links, l)
		}
	}
	return links
}

func (t *Transport) onSeek(from *link, m *wire.Seek) {
	record := t.book.get(m.Target).record
	via, _ := t.via.Get(m.Target)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case m.Target == t.self:
		t.linkTo(m.Seeker)
	case record != nil:
		if record.Serial > m.Serial {
			t.tell(from, record)
		}
	case m.Hops < maxSeekHops && from.conn.Role == ring.Member:
		m.Hops++
		if l := t.openLink(m.Target); l != nil {
			t.tell(l, m)
		} else if l := t.openLink(via); l != nil && l != from {
			t.tell(l, m)
		}
	}
}

func (t *Transport) onAddress(a *wire.Address, from guid.ID) {
	about := a.Key.ID()
	if about == t.self {
		if own := t.address.Load(); own != nil && a.Serial >= own.Serial && a.Signature != own.Signature {
			t.publish(a.Serial)
		}
		return
	}
	isNews := t.book.learn(a, about == from)
	// Those who cannot dial the peer would not hear this from itself.
	if isNews && about == from && slices.Contains(relaysOf(a), t.self) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.tellAll(a)
	}
}
