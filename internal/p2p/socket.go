package p2p

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/kringle/kringle/internal/codec"
)

// socket is a TCP connection as TLS sees it. It limits what a stranger may send,
// and can hold writes back, so that many TLS records take one system call and
// encrypting them never blocks.
type socket struct {
	net.Conn
	// left is how many more bytes may be read.
	left atomic.Int64
	// direct is nil if Conn is not a plain TCP connection.
	direct syscall.RawConn

	mu sync.Mutex
	// gathers sends all writes to held, until offer or release passes them on.
	gathers bool
	held    *codec.Page
}

func newSocket(c net.Conn) *socket {
	s := &socket{Conn: c}
	s.left.Store(strangerBytes)
	if tcp, ok := c.(*net.TCPConn); ok {
		s.direct, _ = tcp.SyscallConn()
	}
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if s.left.Load() <= 0 {
		return 0, errors.New("too many bytes before the hello")
	}
	n, err := s.Conn.Read(p)
	s.left.Add(-int64(n))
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
	if s.held == nil || s.direct == nil {
		return s.held == nil
	}
	data := s.held.Buf
	if n := writeOnce(s.direct, data); n < len(data) {
		s.held.Buf = data[:copy(data, data[n:])]
		return false
	}
	s.free()
	return true
}

// release sends all that is held.
func (s *socket) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return nil
	}
	_ = s.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := s.Conn.Write(s.held.Buf)
	_ = s.SetWriteDeadline(time.Time{})
	s.free()
	return err
}

func (s *socket) free() {
	s.held.Buf = s.held.Buf[:0]
	pages.Put(s.held)
	s.held = nil
}

func (s *socket) LocalMultiaddr() ma.Multiaddr {
	m, _ := manet.FromNetAddr(s.LocalAddr())
	return m
}

func (s *socket) RemoteMultiaddr() ma.Multiaddr {
	m, _ := manet.FromNetAddr(s.RemoteAddr())
	return m
}
