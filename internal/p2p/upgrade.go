package p2p

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/core/transport"
	p2pyamux "github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	p2pupgrader "github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-yamux/v5"

	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

const (
	connectTimeout = 3 * time.Second
	// handshakeTimeout is generous, because a busy peer is not a dead one.
	handshakeTimeout = 10 * time.Second
	// strangerBytes is all that a connection may send before it is accepted.
	strangerBytes = 128 << 10
	// maxStreams bounds the open streams from one peer to another.
	maxStreams = 1024
)

// purpose is what a connection is for. The dialler says so by its choice of muxer.
type purpose int

const (
	forLink purpose = iota
	forStreams
	forEither
)

// upgrader turns TCP connections into libp2p connections.
type upgrader struct {
	dial      Dialer
	byPurpose [forEither + 1]transport.Upgrader
}

func newUpgrader(key trust.Key, dial Dialer) (*upgrader, error) {
	private, err := crypto.UnmarshalEd25519PrivateKey(slices.Clone(key))
	if err != nil {
		return nil, err
	}
	bulk := *p2pyamux.DefaultTransport
	bulk.AcceptBacklog, bulk.MaxIncomingStreams, bulk.MaxStreamWindowSize = maxStreams, maxStreams, 4<<20
	muxers := []p2pupgrader.StreamMuxer{{ID: soleID, Muxer: soleMuxer{}}, {ID: p2pyamux.ID, Muxer: &bulk}}

	u := &upgrader{dial: dial}
	if dial == nil {
		u.dial = new(net.Dialer).DialContext
	}
	for p, offered := range [][]p2pupgrader.StreamMuxer{forLink: muxers[:1], forStreams: muxers[1:], forEither: muxers} {
		tls, err := newSecurity(private, offered)
		if err != nil {
			return nil, err
		}
		if u.byPurpose[p], err = p2pupgrader.New([]sec.SecureTransport{tls}, offered, nil, nil, nil); err != nil {
			return nil, err
		}
	}
	return u, nil
}

// connection is an upgraded connection. Until its hello is checked, only the
// ID of its Caller is known.
type connection struct {
	ring.Caller
	hello *wire.Hello
	// forgotten is a record of the peer that is later than the one in its hello.
	forgotten *wire.Address
	// first carries the handshake and, on a link, all messages.
	first network.MuxedStream
	// streams is nil on a link.
	streams *yamux.Session
	muxed   io.Closer
	raw     *socket
	// release unties the connection from its context.
	release func() bool
}

// connect dials one address. The connection ends with ctx, until it is tied to another.
func (u *upgrader) connect(ctx context.Context, multiaddr string, p purpose) (*connection, error) {
	target, err := parseEndpoint(multiaddr)
	if err != nil {
		return nil, err
	}
	dialCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := u.dial(dialCtx, target.network, target.hostPort())
	if err != nil {
		return nil, err
	}
	return u.upgrade(ctx, raw, p)
}

func (u *upgrader) upgrade(ctx context.Context, raw net.Conn, p purpose) (_ *connection, err error) {
	c := &connection{raw: newSocket(raw)}
	c.release = context.AfterFunc(ctx, c.cut)
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	direction := network.DirOutbound
	if p == forEither {
		direction = network.DirInbound
	}
	upgraded, err := u.byPurpose[p].Upgrade(ctx, nil, c.raw, direction, expected(direction), &network.NullScope{})
	if err != nil {
		return nil, err
	}
	c.muxed = upgraded
	upgraded.As(&c.streams)
	key, err := upgraded.RemotePublicKey().Raw()
	if err != nil || upgraded.RemotePublicKey().Type() != crypto.Ed25519 {
		return nil, errors.New("the peer's key is not Ed25519")
	}
	c.ID = wire.PublicKey(key).ID()
	if direction == network.DirInbound {
		c.first, err = upgraded.AcceptStream()
	} else {
		c.first, err = upgraded.OpenStream(ctx)
	}
	return c, err
}

// expected is the peer that the upgrader is told to expect. It refuses a dial
// without one.
func expected(direction network.Direction) peer.ID {
	if direction == network.DirOutbound {
		return anyPeer
	}
	return ""
}

// tie makes the connection end with ctx, and no longer with the last context.
func (c *connection) tie(ctx context.Context) {
	c.release()
	c.release = context.AfterFunc(ctx, c.cut)
}

// cut ends the connection without blocking. Its owner then calls close.
func (c *connection) cut() { c.raw.Close() }

func (c *connection) close() {
	c.release()
	c.cut()
	if c.muxed != nil {
		c.muxed.Close()
	}
}

func ipOf(a net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(a.String())
	return parsed.Addr().Unmap()
}
