package p2p

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// A swarm dials only peers whose key it knows. A visit goes to an address, under
// a key that means nothing, and hears the hello of whoever listens there.

func newVisitor(dial Dialer, listeners *Listeners) (*tcpTransport, error) {
	return newTCP(trust.NewKey(), dial, listeners)
}

// visit returns a connection with a hello that nobody has judged. It ends with ctx.
func (t *tcpTransport) visit(ctx context.Context, multiaddr string) (*connection, error) {
	to, err := ma.NewMultiaddr(multiaddr)
	if err != nil {
		return nil, err
	}
	conn, err := t.Dial(ctx, to, anyPeer)
	if err != nil {
		return nil, err
	}
	var c *connection
	if l := (*lane)(nil); conn.As(&l) {
		c = newConnection(ctx, conn, l)
	} else {
		s, err := conn.OpenStream(ctx)
		if err == nil {
			c, err = selectLink(ctx, conn, s)
		}
		if err != nil {
			conn.Close()
			return nil, err
		}
	}
	if c.hello, err = expect[*wire.Hello](c); err != nil {
		c.close()
		// An older release shows its key, which is enough to know a copy by.
		return c, err
	}
	c.ID = c.proven()
	return c, nil
}

// find visits all addresses, and returns the first connection that check accepts.
func (t *tcpTransport) find(ctx context.Context, multiaddrs []string, check func(*connection) error) (*connection, error) {
	var attempts []attempt[*connection]
	for _, multiaddr := range multiaddrs {
		attempts = append(attempts, func(trying context.Context) (*connection, error) {
			c, err := t.visit(trying, multiaddr)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", multiaddr, err)
			}
			c.tie(ctx)
			if err := check(c); err != nil {
				c.close()
				return nil, fmt.Errorf("%s: %w", multiaddr, err)
			}
			return c, nil
		})
	}
	return first(ctx, attempts, (*connection).close)
}

// isMemberOf says why a visited peer is no member of a ring, if it is not.
func (c *connection) isMemberOf(ringID guid.ID) error {
	switch h := c.hello; {
	case h.Ring.ID() != ringID:
		return rejection(wire.OtherRing)
	case h.Credential.Role != ring.Member || !trust.Vouches(h.Ring, c.ID, h.Credential):
		return rejection(wire.Forged)
	}
	return nil
}

// Meet links to the member that listens at an address, a multiaddr or HOST:PORT.
// It finds a ring again whose addresses have changed.
func (t *Transport) Meet(ctx context.Context, address string) (guid.ID, error) {
	target, err := parseEndpoint(address)
	if err != nil {
		return guid.ID{}, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	c, err := t.visitor.find(ctx, []string{target.multiaddr()}, func(c *connection) error { return c.isMemberOf(t.cfg.Identity.Ring.ID()) })
	if err != nil {
		return guid.ID{}, fmt.Errorf("%w: no member of this ring answers at %w; name the address at which one listens for peers, not that of its API", kv.ErrUnavailable, err)
	}
	c.close()
	if c.ID == t.self {
		return c.ID, fmt.Errorf("%w: %s is this peer's own address; name another member's", kv.ErrInvalid, target.hostPort())
	}
	t.noteAddress(c)
	t.book.setGood(c.ID, target.multiaddr())
	_, err = t.await(ctx, c.ID)
	if err != nil {
		// That may have been a dial to its old addresses.
		_, err = t.await(ctx, c.ID)
	}
	if err != nil {
		return c.ID, fmt.Errorf("%w: peer %s answers there, but does not link: %w", kv.ErrUnavailable, c.ID.Short(), err)
	}
	return c.ID, nil
}

// MeetAll is Meet in the background, for addresses that are only guesses.
func (t *Transport) MeetAll(multiaddrs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	for _, multiaddr := range multiaddrs {
		t.spawn(func() {
			if _, err := t.Meet(t.ctx, multiaddr); errors.As(err, new(versionError)) {
				t.complain("no link", multiaddr, err)
			}
		})
	}
}

// CheckAlone returns ErrClone if a peer with this identity answers at the
// addresses that the folder last had. Call it before listening.
func CheckAlone(ctx context.Context, dir string, id *trust.Identity, dial Dialer) error {
	own := openBook(dir, slog.New(slog.DiscardHandler)).get(id.ID()).record
	if own == nil {
		return nil
	}
	visitor, err := newVisitor(dial, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if visitor.finds(ctx, id.ID(), directAddresses(own)) {
		return ErrClone
	}
	return nil
}

// finds reports whether a peer, of whatever release, listens at one of the addresses.
func (t *tcpTransport) finds(ctx context.Context, peer guid.ID, multiaddrs []string) bool {
	var attempts []attempt[bool]
	for _, multiaddr := range multiaddrs {
		attempts = append(attempts, func(ctx context.Context) (bool, error) {
			c, err := t.visit(ctx, multiaddr)
			if c == nil {
				return false, err
			}
			c.close()
			if c.proven() != peer {
				return false, errors.New("another peer")
			}
			return true, nil
		})
	}
	found, _ := first(ctx, attempts, func(bool) {})
	return found
}
