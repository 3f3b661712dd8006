package p2p

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/core/transport"
	p2pyamux "github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-reuseport"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/trust"
)

const (
	connectTimeout = 3 * time.Second
	// handshakeTimeout is generous, because a busy peer is not a dead one.
	handshakeTimeout = 10 * time.Second
)

var errNoFiles = errors.New("this peer is short of file descriptors; raise its limit with `ulimit -n` or LimitNOFILE")

// tcpTransport is TCP for a swarm. Unlike libp2p's own, it takes ports that are
// bound already, shares them with no other peer, and limits what strangers get.
type tcpTransport struct {
	upgrader transport.Upgrader
	// dial is nil unless the user has given one.
	dial Dialer
	// listeners is nil for a transport that only dials.
	listeners *Listeners
	lobby     lobby
	closing   atomic.Bool
	complain  func(message, who string, err error)
}

func newTCP(key trust.Key, dial Dialer, listeners *Listeners) (*tcpTransport, error) {
	muxers := []upgrader.StreamMuxer{{ID: laneID, Muxer: laneMuxer{}}, {ID: p2pyamux.ID, Muxer: plainMuxer{}}}
	tls, err := newSecurity(libp2pKey(key), muxers)
	if err != nil {
		return nil, err
	}
	u, err := upgrader.New([]sec.SecureTransport{tls}, muxers, nil, nil, nil, upgrader.WithAcceptTimeout(handshakeTimeout))
	return &tcpTransport{upgrader: quietUpgrader{u}, dial: dial, listeners: listeners}, err
}

func (*tcpTransport) Protocols() []int { return []int{ma.P_TCP} }
func (*tcpTransport) Proxy() bool      { return false }

// CanDial turns dials away before the swarm closes. One that is sorting its
// addresses at that moment finds no transport, and panics.
func (t *tcpTransport) CanDial(m ma.Multiaddr) bool { return isTCP(m) && !t.closing.Load() }

// SkipResolve leaves names to the dialer, which may be the user's.
func (*tcpTransport) SkipResolve(context.Context, ma.Multiaddr) bool { return true }

// Dial connects from the port that this peer listens on if ctx asks for a
// simultaneous connect. Other dials take any port, or two peers that happen to
// dial each other would meet in one connection with no server.
func (t *tcpTransport) Dial(ctx context.Context, to ma.Multiaddr, want peer.ID) (transport.CapableConn, error) {
	target, err := parseEndpoint(to.String())
	if err != nil {
		return nil, err
	}
	punching, isClient, _ := network.GetSimultaneousConnect(ctx)
	dial := t.dial
	if punching {
		dial = t.dialFromOwnPort
	} else if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	dialCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if !t.takeFile() {
		return nil, errNoFiles
	}
	raw, err := dial(dialCtx, target.network, target.hostPort())
	if err != nil {
		budget.Link.Release()
		return nil, err
	}
	direction := network.DirOutbound
	if punching && !isClient {
		direction = network.DirInbound
	}
	return t.upgrader.Upgrade(ctx, t, newSocket(raw, to, nil), direction, want, &network.NullScope{})
}

// takeFile counts a descriptor, which closing its socket gives back. If none can
// be spared, a stranger makes room.
func (t *tcpTransport) takeFile() bool {
	return budget.Link.Take() || t.lobby.dismissOne() && budget.Link.Take()
}

func (t *tcpTransport) dialFromOwnPort(ctx context.Context, network, address string) (net.Conn, error) {
	if t.dial != nil {
		return nil, errors.New("a dialer of the user's cannot choose its port")
	}
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t.listeners.bound, func(e endpoint) bool { return e.serves(to.Addr()) })
	if i < 0 {
		return nil, errors.New("this peer listens on no address of that kind")
	}
	own := t.listeners.bound[i]
	from := &net.TCPAddr{Port: int(own.port)}
	if !own.ip().IsUnspecified() {
		from.IP = own.ip().AsSlice()
	}
	c, err := (&net.Dialer{LocalAddr: from, Control: reuseport.Control}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// Without TIME_WAIT, the next try can use the same pair of ports.
	_ = c.(*net.TCPConn).SetLinger(0)
	return c, nil
}

// Listen hands the swarm one of the bound ports.
func (t *tcpTransport) Listen(m ma.Multiaddr) (transport.Listener, error) {
	i := slices.IndexFunc(t.listeners.bound, func(e endpoint) bool { return e.multiaddr() == m.String() })
	if i < 0 {
		return nil, errors.New("not a bound address")
	}
	return t.upgrader.UpgradeGatedMaListener(t, &listener{t.listeners.open[i], m, t}), nil
}

// listener puts each new connection in the lobby.
type listener struct {
	net.Listener
	address ma.Multiaddr
	tcp     *tcpTransport
}

func (l *listener) Multiaddr() ma.Multiaddr { return l.address }

func (l *listener) Accept() (manet.Conn, network.ConnManagementScope, error) {
	for {
		raw, err := l.Listener.Accept()
		if err == nil && !l.tcp.takeFile() {
			raw.Close()
			err = errNoFiles
		}
		if err == nil {
			from, _ := manet.FromNetAddr(raw.RemoteAddr())
			return newSocket(raw, from, &l.tcp.lobby), &network.NullScope{}, nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, nil, err
		}
		// The swarm would stop listening for good, though files may be free again soon.
		l.tcp.complain("cannot accept connections", l.Addr().String(), err)
		time.Sleep(100 * time.Millisecond)
	}
}

// quietUpgrader makes listeners that end with the one error that a swarm does not
// write to standard error. Ours end only by being closed.
type quietUpgrader struct{ transport.Upgrader }

func (u quietUpgrader) UpgradeGatedMaListener(t transport.Transport, l transport.GatedMaListener) transport.Listener {
	return quietListener{u.Upgrader.UpgradeGatedMaListener(t, l)}
}

type quietListener struct{ transport.Listener }

func (l quietListener) Accept() (transport.CapableConn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, transport.ErrListenerClosed
	}
	return c, nil
}

// ipOf returns the address that a multiaddr starts with, if it is one.
func ipOf(m ma.Multiaddr) netip.Addr {
	ip, _ := manet.ToIP(m)
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}
