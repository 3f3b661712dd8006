package p2p

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/kringle/kringle/internal/budget"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/p2p/quiet"
)

// strangerBytes is all that a connection may send before it is accepted.
const strangerBytes = 128 << 10

// socket is a connection as TLS sees it. It limits what a stranger gets, and can
// hold writes back, so that many TLS records take one system call and encrypting
// them never blocks.
type socket struct {
	net.Conn
	// remote is nil for a relayed connection, which holds no file descriptor.
	remote ma.Multiaddr
	// direct is nil if Conn is not a plain TCP connection.
	direct *quiet.Offerer

	// admitted lifts the limits: the lobby, the deadline and what is left to read.
	admitted atomic.Bool
	lobby    *lobby
	deadline atomic.Pointer[time.Timer]
	left     int

	ahead readAhead

	closing sync.Once
	closed  chan struct{}

	mu sync.Mutex
	// gathers sends all writes to held, until offer or release passes them on.
	gathers bool
	held    *codec.Page
}

// newSocket wraps a connection. One that this peer has dialled needs no lobby.
func newSocket(c net.Conn, remote ma.Multiaddr, b *lobby) *socket {
	s := &socket{Conn: quiet.Conn(c), remote: remote, lobby: b, left: strangerBytes, closed: make(chan struct{})}
	if tcp, ok := c.(*net.TCPConn); ok {
		raw, _ := tcp.SyscallConn() // It fails only for a nil connection.
		limitUnsent(raw)
		s.direct = quiet.NewOfferer(raw)
	}
	s.deadline.Store(time.AfterFunc(handshakeTimeout, func() { s.Close() }))
	if b != nil {
		b.enter(s, ipOf(remote))
	}
	return s
}

// admit says that the other end has shown a credential.
func (s *socket) admit() {
	s.admitted.Store(true)
	s.stopWaiting()
}

func (s *socket) stopWaiting() {
	if timer := s.deadline.Load(); timer != nil {
		timer.Stop()
	}
	if s.lobby != nil {
		s.lobby.leave(s)
	}
}

func (s *socket) Close() error {
	s.closing.Do(func() {
		close(s.closed)
		s.stopWaiting()
		s.Conn.Close()
		if s.remote != nil {
			budget.Link.Release()
		}
	})
	return nil
}

func (s *socket) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if s.left <= 0 && !s.admitted.Load() {
		return 0, errors.New("too many bytes before the hello")
	}
	n, err := s.ahead.read(s.Conn, p)
	s.left = max(0, s.left-n)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	if !s.gathers {
		s.mu.Unlock()
		return s.Conn.Write(p)
	}
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = pages.Get().(*codec.Page)
	}
	if len(s.held.Buf) > maxQueued {
		return 0, errors.New("the peer does not read")
	}
	s.held.Buf = append(s.held.Buf, p...)
	return len(p), nil
}

// gather holds all later writes back. That includes those which TLS makes by
// itself while reading: if one of them could block, so could Flush.
func (s *socket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathers = true
}

// offer sends as much as the kernel takes at once, and reports whether that was all.
func (s *socket) offer() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return true
	}
	data := s.held.Buf
	if n := s.direct.Offer(data); n < len(data) {
		s.held.Buf = data[:copy(data, data[n:])]
		return false
	}
	s.free()
	return true
}

// release sends all that is held.
func (s *socket) release() error { return s.releaseOver(0) }

// releaseOver is release if more than size bytes are held.
func (s *socket) releaseOver(size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil || len(s.held.Buf) <= size {
		return nil
	}
	defer s.free()
	rest := s.held.Buf
	if s.direct != nil {
		rest = rest[s.direct.Offer(rest):]
	}
	if len(rest) == 0 {
		return nil
	}
	// Only a write that waits is worth a timer.
	_ = s.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := s.Conn.Write(rest)
	_ = s.SetWriteDeadline(time.Time{})
	return err
}

func (s *socket) free() {
	freePage(s.held)
	s.held = nil
}

func (s *socket) LocalMultiaddr() ma.Multiaddr {
	m, _ := manet.FromNetAddr(s.LocalAddr())
	return m
}

func (s *socket) RemoteMultiaddr() ma.Multiaddr { return s.remote }
