package p2p

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	msmux "github.com/multiformats/go-multistream"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/ring"
)

// pipe carries a handshake, and then a link's frames: a lane, or a stream.
type pipe interface {
	io.ReadWriter
	// receive returns when the pipe has ended.
	receive(*receiver) error
	send([]*codec.Page) error
	// finish lets the peer close first. Closing with unread input would reset
	// the connection, and could take the last message with it.
	finish()
	cut()
}

// ends is what a swarm's connection and a visitor's have in common.
type ends interface {
	network.ConnSecurity
	network.ConnMultiaddrs
	io.Closer
	As(target any) bool
}

// connection is a pipe to another peer. Its Caller is set once its hello is judged.
type connection struct {
	ring.Caller
	pipe
	ends ends
	// conn is nil on a visit.
	conn network.Conn
	// raw is nil on a Host of the caller's.
	raw   *socket
	hello *wire.Hello
	// forgotten is a record of the peer that is later than the one in its hello.
	forgotten *wire.Address
	// expelled says that the peer was shut out after its hello.
	expelled atomic.Bool
	way      ring.Way
	// took is how long the hellos took, which is about two round trips.
	took time.Duration
	// release unties the connection from its context.
	release func() bool
}

// newConnection returns a connection that ends with ctx, until it is tied to another.
func newConnection(ctx context.Context, e ends, p pipe) *connection {
	c := &connection{pipe: p, ends: e, way: ring.Direct}
	c.conn, _ = e.(network.Conn)
	e.As(&c.raw)
	if isCircuit(e.RemoteMultiaddr()) {
		c.way = ring.Relayed
	}
	c.release = context.AfterFunc(ctx, c.cut)
	return c
}

// tie makes the connection end with ctx, and no longer with the last context.
func (c *connection) tie(ctx context.Context) {
	c.release()
	c.release = context.AfterFunc(ctx, c.cut)
}

// cut ends the connection. A Host of the caller's keeps it for its other protocols.
func (c *connection) cut() {
	if c.raw != nil {
		c.raw.Close()
	}
	c.pipe.cut()
}

func (c *connection) close() {
	c.release()
	c.cut()
	if c.raw != nil {
		c.ends.Close()
	}
}

func (c *connection) dialled() bool { return c.conn.Stat().Direction == network.DirOutbound }

// remoteIP is invalid on a relayed connection.
func (c *connection) remoteIP() netip.Addr {
	switch {
	case c.way == ring.Relayed:
		return netip.Addr{}
	case c.raw != nil: // The multiaddr that was dialled may hold a name.
		address, _ := netip.ParseAddrPort(c.raw.RemoteAddr().String())
		return address.Addr().Unmap()
	}
	return ipOf(c.ends.RemoteMultiaddr())
}

// streams returns the connection's open streams that have one of these protocols.
func (c *connection) streams(protocols ...protocol.ID) []network.Stream {
	return slices.DeleteFunc(c.conn.GetStreams(), func(s network.Stream) bool { return !slices.Contains(protocols, s.Protocol()) })
}

// busy reports whether the connection carries streams, or connections that are relayed.
func (c *connection) busy() bool {
	return len(c.streams(streamProtocol, circuit.ProtoIDv2Hop, circuit.ProtoIDv2Stop)) > 0
}

func (c *connection) resetStreams() {
	for _, s := range c.streams(streamProtocol) {
		_ = s.Reset()
	}
}

// streamPipe is the pipe between Hosts of which one has no lanes.
type streamPipe struct{ network.MuxedStream }

// selectLink turns a new stream into a pipe.
func selectLink(ctx context.Context, e ends, s network.MuxedStream) (*connection, error) {
	c := newConnection(ctx, e, streamPipe{s})
	if err := msmux.SelectProtoOrFail(protocol.ID(linkProtocol), s); err != nil {
		c.close()
		return nil, errors.Join(errors.New("no peer runs on the Host there"), err)
	}
	return c, nil
}

func (s streamPipe) receive(in *receiver) error {
	_, err := in.frames()
	return err
}

func (s streamPipe) send(batch []*codec.Page) error {
	for _, p := range batch {
		_ = s.SetWriteDeadline(time.Now().Add(writeTimeout))
		for data := range p.Pieces() {
			if _, err := s.Write(data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s streamPipe) finish() {
	_ = s.SetReadDeadline(time.Now().Add(partTimeout))
	_ = s.CloseWrite()
}

func (s streamPipe) cut() { _ = s.Reset() }
