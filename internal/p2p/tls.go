package p2p

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	p2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
)

// A libp2p certificate only carries a key, which the handshake proves. Its dates
// protect nothing, and would cut off a peer whose clock is wrong. So ours are
// valid at any time, and we ignore the dates of others.
var (
	validFrom  = time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC)
	validUntil = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// anyPeer is the ID with which a dial reaches whoever listens. A ticket names no
// peer, and works with any member at its addresses.
const anyPeer peer.ID = "any"

// security is libp2p's TLS handshake without its use of the clock.
type security struct {
	identity *p2ptls.Identity
	self     peer.ID
	muxers   []string
}

func newSecurity(key crypto.PrivKey, muxers []upgrader.StreamMuxer) (*security, error) {
	self, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	s := &security{self: self}
	for _, m := range muxers {
		s.muxers = append(s.muxers, string(m.ID))
	}
	s.identity, err = p2ptls.NewIdentity(key, p2ptls.WithCertTemplate(&x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{SerialNumber: "1"}, NotBefore: validFrom, NotAfter: validUntil,
	}))
	return s, err
}

func (*security) ID() protocol.ID { return p2ptls.ID }

func (s *security) SecureInbound(ctx context.Context, c net.Conn, want peer.ID) (sec.SecureConn, error) {
	return s.handshake(ctx, c, want, tls.Server)
}

func (s *security) SecureOutbound(ctx context.Context, c net.Conn, want peer.ID) (sec.SecureConn, error) {
	return s.handshake(ctx, c, want, tls.Client)
}

func (s *security) handshake(ctx context.Context, raw net.Conn, want peer.ID, side func(net.Conn, *tls.Config) *tls.Conn) (sec.SecureConn, error) {
	c := &secureConn{self: s.self}
	c.raw, _ = raw.(*socket)
	if c.raw == nil {
		c.raw = newSocket(raw, nil, nil) // It comes through a relay.
	}
	config, _ := s.identity.ConfigForPeer("")
	config.NextProtos = append(append([]string{}, s.muxers...), config.NextProtos...)
	config.VerifyPeerCertificate = func(chain [][]byte, _ [][]*x509.Certificate) error { return c.verify(chain, want) }
	c.Conn = side(c.raw, config)
	if err := c.HandshakeContext(ctx); err != nil {
		c.raw.Close()
		return nil, err
	}
	return c, nil
}

// secureConn is a TLS connection whose other end has proved a libp2p key.
type secureConn struct {
	*tls.Conn
	raw          *socket
	self, remote peer.ID
	key          crypto.PubKey
}

func (c *secureConn) verify(chain [][]byte, want peer.ID) error {
	if len(chain) != 1 {
		return errors.New("a peer must show one certificate")
	}
	certificate, err := x509.ParseCertificate(chain[0])
	if err != nil {
		return err
	}
	certificate.NotBefore, certificate.NotAfter = validFrom, validUntil
	if c.key, err = p2ptls.PubKeyFromCertChain([]*x509.Certificate{certificate}); err != nil {
		return err
	}
	if c.remote, err = peer.IDFromPublicKey(c.key); err != nil {
		return err
	}
	if want != "" && want != anyPeer && want != c.remote {
		return sec.ErrPeerIDMismatch{Expected: want, Actual: c.remote}
	}
	return nil
}

// Close sends no last record, which could wait for a peer that does not read.
func (c *secureConn) Close() error { return c.raw.Close() }

func (c *secureConn) LocalPeer() peer.ID             { return c.self }
func (c *secureConn) RemotePeer() peer.ID            { return c.remote }
func (c *secureConn) RemotePublicKey() crypto.PubKey { return c.key }

func (c *secureConn) ConnState() network.ConnectionState {
	muxer := c.ConnectionState().NegotiatedProtocol
	if muxer == "libp2p" { // The other side will name its muxer after the handshake.
		return network.ConnectionState{}
	}
	return network.ConnectionState{StreamMultiplexer: protocol.ID(muxer), UsedEarlyMuxerNegotiation: muxer != ""}
}
