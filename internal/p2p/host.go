package p2p

import (
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	blankhost "github.com/libp2p/go-libp2p/p2p/host/blank"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/internal/wire"
)

// The protocols that a peer adds to its Host.
const (
	linkProtocol   = "/kringle/link/2"
	streamProtocol = "/kringle/stream/2"
)

// ownHost is the Host of a peer that was given none: a swarm with TCP and relayed
// connections. It has no identify, AutoNAT or hole-punching service, which only
// consider public addresses, and no connection or resource manager, whose limits
// by address would keep out a ring's own peers.
type ownHost struct {
	host.Host
	swarm *swarm.Swarm
}

func newHost(key trust.Key, tcp *tcpTransport) (*ownHost, error) {
	private := libp2pKey(key)
	self := hostID(key.Public())
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	bus := eventbus.NewBus()
	const dialTimeout = connectTimeout + handshakeTimeout
	s, err := swarm.NewSwarm(self, peers, bus,
		swarm.WithDialTimeout(dialTimeout), swarm.WithDialTimeoutLocal(dialTimeout), swarm.WithDialRanker(rankAddresses),
		swarm.WithIPv6BlackHoleSuccessCounter(nil), swarm.WithUDPBlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	// The store would otherwise keep the key of every stranger that ever called.
	s.Notify(&network.NotifyBundle{DisconnectedF: func(_ network.Network, c network.Conn) {
		if c.RemotePeer() != self {
			peers.RemovePeer(c.RemotePeer())
		}
	}})
	if err := errors.Join(peers.AddPrivKey(self, private), peers.AddPubKey(self, private.GetPublic()), s.AddTransport(tcp)); err != nil {
		return nil, errors.Join(err, s.Close(), peers.Close())
	}
	h := &ownHost{blankhost.NewBlankHost(s, blankhost.WithEventBus(bus)), s}
	if err := client.AddTransport(h, tcp.upgrader); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *ownHost) Close() error { return errors.Join(h.Host.Close(), h.Peerstore().Close()) }

// rankAddresses is libp2p's order of dialling, except that relays do not wait. A
// peer names relays only if its own addresses have failed.
func rankAddresses(all []ma.Multiaddr) []network.AddrDelay {
	relayed := ma.FilterAddrs(all, isCircuit)
	direct := slices.DeleteFunc(slices.Clone(all), isCircuit)
	return append(swarm.DefaultDialRanker(direct), swarm.NoDelayDialRanker(relayed)...)
}

func isTCP(m ma.Multiaddr) bool { return len(m) == 2 && m[1].Code() == ma.P_TCP }

func isCircuit(m ma.Multiaddr) bool {
	return slices.ContainsFunc(m, func(c ma.Component) bool { return c.Code() == ma.P_CIRCUIT })
}

// CheckHost says why a peer cannot run on its caller's Host, if it cannot.
func CheckHost(h host.Host, member bool) error {
	if slices.Contains(h.Mux().Protocols(), linkProtocol) {
		return errors.New("another peer runs on this Host; give each its own")
	}
	if member && !slices.ContainsFunc(h.Addrs(), isTCP) {
		return errors.New("a member's Host must listen on a TCP address, which is where joiners call")
	}
	return nil
}

// Ed25519 keys of the right length always convert.

func libp2pKey(key trust.Key) crypto.PrivKey {
	private, _ := crypto.UnmarshalEd25519PrivateKey(slices.Clone(key))
	return private
}

// hostID returns the ID of the Host that has this key.
func hostID(key wire.PublicKey) peer.ID {
	public, _ := crypto.UnmarshalEd25519PublicKey(key[:])
	id, _ := peer.IDFromPublicKey(public)
	return id
}

// guidOf undoes hostID. It returns zero for a Host with another kind of key.
func guidOf(id peer.ID) guid.ID {
	public, err := id.ExtractPublicKey()
	if err != nil || public.Type() != crypto.Ed25519 {
		return guid.ID{}
	}
	key, _ := public.Raw()
	return wire.PublicKey(key).ID()
}
