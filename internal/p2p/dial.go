package p2p

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	// stagger is the head start that each address of a peer has on the next.
	stagger = 150 * time.Millisecond
	// seekTimeout is how long others get to supply an address, or a guest to call.
	seekTimeout = 2 * time.Second
	// seekInterval spaces the questions about a peer whose addresses fail.
	seekInterval = 5 * time.Second
	seekFanOut   = 8
	maxSeekHops  = 8
	// redialPause is no back-off. It only keeps a caller that answers each
	// failure with a new message from spinning.
	redialPause = 10 * time.Millisecond
)

var errNoAddress = errors.New("no peer knows its address")

func (t *Transport) dialLink(l *link) {
	start, sought := time.Now(), t.book.get(l.peer).sought
	// The peer is most likely down, so its other addresses need not time out first.
	lost := func() { t.handler.DialFailed(l.peer) }
	c, err := t.reach(l.peer, forLink, l.up, lost)
	if err == nil {
		t.adopt(c)
		return
	}
	t.log.Debug("dial failed", "peer", l.peer, "err", err)
	// The first failure in a while has started a search, and is news that cannot wait.
	if t.book.get(l.peer).sought.Equal(sought) {
		sleep(l.ctx, redialPause-time.Since(start))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.conn == nil {
		t.drop(l)
	}
}

// reach returns an accepted connection to a member. It stops looking for an
// address when moot is closed, and calls lost if the address that last worked
// is refused while others are still to be tried.
func (t *Transport) reach(peer guid.ID, p purpose, moot <-chan struct{}, lost func()) (*connection, error) {
	if t.bans.Evicted(peer) {
		return nil, errors.New(explain(wire.ShutOut))
	}
	e, err := t.lookUp(peer, moot)
	if err != nil {
		return nil, err
	}
	multiaddrs := e.record.Multiaddrs
	if i := slices.Index(multiaddrs, e.good); i > 0 {
		multiaddrs = slices.Concat(multiaddrs[i:], multiaddrs[:i])
	}
	ctx, cancel := context.WithTimeout(t.ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	c, err := race(ctx, multiaddrs, func(ctx context.Context, multiaddr string) (*connection, error) {
		c, err := t.upgrader.connect(ctx, multiaddr, p)
		var op *net.OpError
		if multiaddr == e.good && len(multiaddrs) > 1 && errors.As(err, &op) && op.Op == "dial" && ctx.Err() == nil {
			t.book.amend(peer, func(e *entry) { e.good = "" })
			lost()
		}
		if err == nil && c.ID != peer {
			c.close()
			return nil, fmt.Errorf("another peer, %s, listens there now", c.ID.Short())
		}
		if err == nil {
			t.book.amend(peer, func(e *entry) { e.good = multiaddr })
		}
		return c, err
	})
	if err != nil {
		t.seekLater(peer, e)
		return nil, err
	}
	if err := t.greet(c); err != nil {
		return nil, err
	}
	c.tie(t.ctx)
	return c, nil
}

// race tries each address in turn, without waiting long for a slow one, and
// returns the first connection. It ends with ctx, until it is tied to another.
func race(ctx context.Context, multiaddrs []string, try func(context.Context, string) (*connection, error)) (*connection, error) {
	type outcome struct {
		conn *connection
		err  error
	}
	outcomes := make(chan outcome)
	attempts, cancel := context.WithCancel(ctx)
	defer cancel()
	var winner *connection
	var failures []error
	for running := 0; running > 0 || len(multiaddrs) > 0; {
		var next <-chan time.Time
		if len(multiaddrs) > 0 {
			go func(multiaddr string) {
				c, err := try(attempts, multiaddr)
				if err != nil {
					err = fmt.Errorf("%s: %w", multiaddr, err)
				}
				outcomes <- outcome{c, err}
			}(multiaddrs[0])
			running, multiaddrs, next = running+1, multiaddrs[1:], time.After(stagger)
		}
		select {
		case <-next:
		case o := <-outcomes:
			switch running--; {
			case o.err != nil:
				failures = append(failures, o.err)
			case winner != nil:
				o.conn.close()
			default:
				winner, multiaddrs = o.conn, nil
				winner.tie(ctx)
				cancel()
			}
		}
	}
	if winner == nil && failures == nil {
		return nil, errNoAddress
	} else if winner == nil {
		return nil, errors.Join(failures...)
	}
	return winner, nil
}

// lookUp returns a peer's entry, and asks linked members if there is none.
func (t *Transport) lookUp(peer guid.ID, moot <-chan struct{}) (entry, error) {
	var timeout <-chan time.Time
	for {
		grown := t.book.growth()
		if e := t.book.get(peer); e.record != nil {
			return e, nil
		}
		if timeout == nil {
			if t.seek(peer, 0); !t.via.Contains(peer) {
				t.handler.Unknown(peer)
			}
			timeout = time.After(seekTimeout)
		}
		select {
		case <-grown:
			continue
		case <-moot:
		case <-timeout:
		case <-t.ctx.Done():
		}
		return entry{}, errNoAddress
	}
}

// seekLater asks whether a peer that does not answer has moved.
func (t *Transport) seekLater(peer guid.ID, tried entry) {
	if time.Since(tried.sought) > seekInterval {
		t.book.amend(peer, func(e *entry) { e.sought = time.Now() })
		t.seek(peer, tried.record.Serial)
	}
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
	if about := a.Key.ID(); about != t.self {
		t.book.learn(a, about == from)
	} else if own := t.address.Load(); own != nil && a.Serial >= own.Serial && a.Signature != own.Signature {
		t.publish(a.Serial)
	}
}

// Meet links, in the background, to whichever member answers first at these
// addresses. It finds a ring again whose addresses have all changed.
func (t *Transport) Meet(multiaddrs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.spawn(func() {
		ctx, cancel := context.WithTimeout(t.ctx, connectTimeout+handshakeTimeout)
		defer cancel()
		c, err := race(ctx, multiaddrs, func(ctx context.Context, multiaddr string) (*connection, error) {
			c, err := t.upgrader.connect(ctx, multiaddr, forLink)
			if err == nil && (c.ID == t.self || t.Connected(c.ID)) {
				c.close()
				return nil, errors.New("already met")
			}
			return c, err
		})
		if err == nil && t.greet(c) == nil {
			t.adopt(c)
		}
	})
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
