package p2p

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	msmux "github.com/multiformats/go-multistream"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	maxServiceName = 255
	// maxStreams bounds the open streams between two peers, relayed connections included.
	maxStreams = 2048
)

// The codes with which a stream is refused.
const (
	codeNoHandler network.StreamErrorCode = iota + 1
	codeDenied
)

type service struct {
	least  ring.Role
	handle func(ring.Caller, ring.Stream)
}

// Handle serves the streams of a service, each on its own goroutine, to peers
// whose role includes least.
func (t *Transport) Handle(name string, least ring.Role, h func(ring.Caller, ring.Stream)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.services[name] = service{least, h}
}

// Open opens a stream to a member. It waits for no answer, so a refusal shows
// as the error of a later read.
func (t *Transport) Open(ctx context.Context, peer guid.ID, name string) (ring.Stream, error) {
	if peer == t.self || len(name) > maxServiceName {
		return nil, fmt.Errorf("%w: a stream needs another peer, and a protocol of at most %d bytes", kv.ErrInvalid, maxServiceName)
	}
	s, err := t.open(ctx, peer, name)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot reach peer %s: %w", kv.ErrUnavailable, peer.Short(), err)
	}
	return s, nil
}

func (t *Transport) open(ctx context.Context, peer guid.ID, name string) (ring.Stream, error) {
	c, err := t.await(ctx, peer)
	if err != nil {
		return nil, err
	}
	if c.conn.Stat().NumStreams >= maxStreams {
		return nil, fmt.Errorf("%d streams with it are open already", maxStreams)
	}
	type opening struct {
		stream ring.Stream
		err    error
	}
	opened := make(chan opening)
	go func() {
		// yamux never frees a stream whose opening is cancelled, so it does not get ctx.
		s, err := c.openStream(t.ctx, name)
		select {
		case opened <- opening{s, err}:
		case <-ctx.Done():
			if err == nil {
				_ = s.Reset()
			}
		}
	}()
	select {
	case o := <-opened:
		return o.stream, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *connection) openStream(ctx context.Context, name string) (ring.Stream, error) {
	s, err := c.conn.NewStream(ctx)
	if err != nil {
		return nil, err
	}
	var negotiated io.ReadWriter = s
	if _, isLane := c.pipe.(*lane); !isLane {
		negotiated = msmux.NewMSSelect(s, protocol.ID(streamProtocol))
	}
	if err := errors.Join(s.SetProtocol(streamProtocol), codec.WriteFrame(negotiated, []byte(name))); err != nil {
		_ = s.Reset()
		return nil, err
	}
	return stream{s, negotiated}, nil
}

// sortStreams returns the handler of all streams on a Host of the transport's own.
// Beside a lane, a service's stream names no protocol, which would take a third of
// the time of a short one. It starts with a zero, as no choice of protocol does.
func (t *Transport) sortStreams(negotiate network.StreamHandler) network.StreamHandler {
	return func(s network.Stream) {
		start := make([]byte, 1)
		if _, err := io.ReadFull(s, start); err != nil {
			_ = s.Reset()
			return
		}
		whole := rewound{s, io.MultiReader(bytes.NewReader(start), s)}
		if start[0] != 0 {
			negotiate(whole)
			return
		}
		_ = s.SetProtocol(streamProtocol)
		t.serveStream(whole)
	}
}

type rewound struct {
	network.Stream
	in io.Reader
}

func (s rewound) Read(p []byte) (int, error) { return s.in.Read(p) }

// serveStream runs on a goroutine of the Host's. Close does not wait for it, for
// a handler may be waiting for Close's caller.
func (t *Transport) serveStream(s network.Stream) {
	from, accepted := t.callerAt(s.Conn())
	if !accepted {
		_ = s.ResetWithError(codeDenied)
		return
	}
	_ = s.SetReadDeadline(time.Now().Add(handshakeTimeout))
	name, err := codec.ReadFrame(s, maxServiceName)
	_ = s.SetReadDeadline(time.Time{})
	t.mu.Lock()
	served, known := t.services[string(name)]
	t.mu.Unlock()
	switch {
	case err != nil || !known:
		_ = s.ResetWithError(codeNoHandler)
	case !from.Role.Includes(served.least):
		_ = s.ResetWithError(codeDenied)
	default:
		served.handle(from, stream{s, s})
		s.Close()
	}
}

// callerAt returns the peer that has shown its credential on a connection, if one has.
func (t *Transport) callerAt(conn network.Conn) (ring.Caller, bool) {
	t.mu.Lock()
	c := t.accepted[conn]
	t.mu.Unlock()
	if c == nil || c.expelled.Load() {
		return ring.Caller{}, false
	}
	return c.Caller, true
}

// stream is a libp2p stream as a net.Conn, whose errors explain a refusal.
type stream struct {
	network.Stream
	// in skips the other Host's answer to the choice of protocol.
	in io.Reader
}

func (s stream) Read(p []byte) (int, error)  { return explained(s.in.Read(p)) }
func (s stream) Write(p []byte) (int, error) { return explained(s.Stream.Write(p)) }
func (s stream) LocalAddr() net.Addr         { return netAddress(s.Conn().LocalMultiaddr()) }
func (s stream) RemoteAddr() net.Addr        { return netAddress(s.Conn().RemoteMultiaddr()) }

// netAddress returns the relay's address for a relayed connection.
func netAddress(m ma.Multiaddr) net.Addr {
	if address, err := manet.ToNetAddr(m[:min(len(m), 2)]); err == nil {
		return address
	}
	return &net.TCPAddr{}
}

func explained(n int, err error) (int, error) {
	if err == nil {
		return n, nil
	}
	if reset := (*network.StreamError)(nil); errors.As(err, &reset) {
		switch reset.ErrorCode {
		case codeNoHandler:
			err = fmt.Errorf("%w: the other peer does not run that service", kv.ErrUnavailable)
		case codeDenied:
			err = fmt.Errorf("%w: this peer's ticket does not cover that", kv.ErrDenied)
		}
	}
	return n, err
}
