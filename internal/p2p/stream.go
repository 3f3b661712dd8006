package p2p

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const maxProtocolName = 255

// The codes with which a stream is refused.
const (
	codeNoHandler = iota + 1
	codeDenied
)

type service struct {
	least  ring.Role
	handle func(ring.Caller, ring.Stream)
}

// session is a connection for streams that this peer has dialled, or is dialling.
type session struct {
	// ready is closed once conn or err is set.
	ready chan struct{}
	conn  *connection
	err   error
	idle  int
}

// Handle serves the streams of a protocol, each on its own goroutine, to peers
// whose role includes least.
func (t *Transport) Handle(name string, least ring.Role, h func(ring.Caller, ring.Stream)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.protocols[name] = service{least, h}
}

// Open opens a stream to a member. It waits for no answer, so a refusal shows
// as the error of a later read.
func (t *Transport) Open(ctx context.Context, peer guid.ID, name string) (ring.Stream, error) {
	if peer == t.self || len(name) > maxProtocolName {
		return nil, fmt.Errorf("%w: a stream needs another peer, and a protocol of at most %d bytes", kv.ErrInvalid, maxProtocolName)
	}
	s, err := t.open(ctx, peer, name)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot reach peer %s: %w", kv.ErrUnavailable, peer.Short(), err)
	}
	return outbound{s}, nil
}

func (t *Transport) open(ctx context.Context, peer guid.ID, name string) (*yamux.Stream, error) {
	session := t.sessionTo(peer)
	if session == nil {
		return nil, net.ErrClosed
	}
	select {
	case <-session.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if session.err != nil {
		return nil, session.err
	}
	streams := session.conn.streams
	if streams.NumStreams() >= maxStreams {
		return nil, fmt.Errorf("%d streams to it are open already", maxStreams)
	}
	type opening struct {
		stream *yamux.Stream
		err    error
	}
	opened := make(chan opening)
	go func() {
		// yamux never frees a stream whose opening is cancelled, so it does not get ctx.
		s, err := streams.OpenStream(context.Background())
		if err == nil {
			err = codec.WriteFrame(s, []byte(name))
		}
		select {
		case opened <- opening{s, err}:
		case <-ctx.Done():
			if s != nil {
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

func (t *Transport) sessionTo(peer guid.ID) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	// The link's patrol is what notices a peer that has frozen.
	t.linkTo(peer).used = true
	s := t.dialled[peer]
	if s == nil || s.conn != nil && s.conn.streams.IsClosed() {
		s = &session{ready: make(chan struct{})}
		t.dialled[peer] = s
		t.spawn(func() { t.dialSession(peer, s) })
	}
	s.idle = 0
	return s
}

func (t *Transport) dialSession(peer guid.ID, s *session) {
	c, err := t.reach(peer, forStreams, nil, func() {})
	if err == nil {
		t.adoptSession(c)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.conn, s.err = c, err; err != nil {
		delete(t.dialled, peer)
	}
	close(s.ready)
}

// adoptSession serves an accepted connection for streams until it ends.
func (t *Transport) adoptSession(c *connection) {
	c.tie(t.ctx)
	c.first.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	// A peer needs one in each direction. Any more are dead, or an abuse.
	others := 0
	for other := range t.sessions {
		if other.ID == c.ID {
			others++
		}
	}
	if others >= 4 {
		t.cutSessions(func(other *connection) bool { return other.ID == c.ID })
	}
	if t.bans.ShutOut(c.ID, c.hello.Credential) {
		c.cut()
	}
	t.sessions[c] = true
	t.spawn(func() {
		for {
			s, err := c.streams.AcceptStream()
			if err != nil {
				break
			}
			// Close does not wait for handlers, which may be waiting for its caller.
			go t.serveStream(c.Caller, s)
		}
		t.mu.Lock()
		t.cutSessions(func(other *connection) bool { return other == c })
		t.mu.Unlock()
		c.close()
	})
}

func (t *Transport) cutSessions(doomed func(*connection) bool) {
	for c := range t.sessions {
		if doomed(c) {
			c.cut()
			delete(t.sessions, c)
			if s := t.dialled[c.ID]; s != nil && s.conn == c {
				delete(t.dialled, c.ID)
			}
		}
	}
}

func (t *Transport) serveStream(from ring.Caller, s *yamux.Stream) {
	_ = s.SetReadDeadline(time.Now().Add(handshakeTimeout))
	name, err := codec.ReadFrame(s, maxProtocolName)
	_ = s.SetReadDeadline(time.Time{})
	t.mu.Lock()
	p, known := t.protocols[string(name)]
	t.mu.Unlock()
	switch {
	case err != nil || !known:
		_ = s.ResetWithError(codeNoHandler)
	case !from.Role.Includes(p.least):
		_ = s.ResetWithError(codeDenied)
	default:
		p.handle(from, s)
		s.Close()
	}
}

// outbound is a stream whose errors explain a refusal.
type outbound struct{ *yamux.Stream }

func (s outbound) Read(p []byte) (int, error) { return explained(s.Stream.Read(p)) }

func (s outbound) Write(p []byte) (int, error) { return explained(s.Stream.Write(p)) }

func explained(n int, err error) (int, error) {
	if err == nil {
		return n, nil
	}
	if reset := (*yamux.StreamError)(nil); errors.As(err, &reset) {
		switch reset.ErrorCode {
		case codeNoHandler:
			err = fmt.Errorf("%w: the other peer does not run that service", kv.ErrUnavailable)
		case codeDenied:
			err = fmt.Errorf("%w: this peer's ticket does not cover that", kv.ErrDenied)
		}
	}
	return n, err
}
