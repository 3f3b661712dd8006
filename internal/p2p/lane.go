package p2p

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	p2pyamux "github.com/libp2p/go-libp2p/p2p/muxer/yamux"

	"github.com/kringle/kringle/internal/codec"
)

const (
	// laneID is also the name that wire version 1 had for its links, so that its
	// peers get as far as the hello, and can say why they do not link.
	laneID = "/kringle/sole/1.0.0"
	// yamuxFrame marks the header of a frame that holds bytes of yamux.
	yamuxFrame = 1 << 31
	// strangerStreams is how many streams a Host may open before its hello is accepted.
	strangerStreams = 16
)

func newYamux(c net.Conn, isServer bool, scope network.PeerScope) (network.MuxedConn, error) {
	config := *p2pyamux.DefaultTransport
	config.AcceptBacklog, config.MaxIncomingStreams = maxStreams/2, maxStreams
	// At 150 ms, this window carries 200 Mbit/s.
	config.MaxStreamWindowSize = 8 << 20
	// Only members are dialled, so that side can risk more. On a fast line the
	// window never grows, and a small one wakes the sender for each 128 KiB.
	if !isServer {
		config.InitialStreamWindowSize = 1 << 20
	}
	// The patrol notices a dead peer, and much sooner.
	config.EnableKeepAlive, config.ConnectionWriteTimeout = false, writeTimeout
	return config.NewConn(c, isServer, scope)
}

// muxed is a yamux session that gives access to its socket.
type muxed struct {
	network.MuxedConn
	raw      *socket
	accepted int
}

func (m *muxed) IsClosed() bool { return m.raw.isClosed() || m.MuxedConn.IsClosed() }

func (m *muxed) As(target any) bool {
	if raw, ok := target.(**socket); ok {
		*raw = m.raw
		return true
	}
	return m.MuxedConn.As(target)
}

func (m *muxed) AcceptStream() (network.MuxedStream, error) {
	s, err := m.MuxedConn.AcceptStream()
	m.accepted++
	if err == nil && m.accepted > strangerStreams && !m.raw.admitted.Load() {
		return nil, errors.New("too many streams before the hello")
	}
	return s, err
}

// plainMuxer is yamux, for Hosts that have no lanes. A link is then a stream.
type plainMuxer struct{}

func (plainMuxer) NewConn(c net.Conn, isServer bool, scope network.PeerScope) (network.MuxedConn, error) {
	session, err := newYamux(c, isServer, scope)
	return &muxed{MuxedConn: session, raw: c.(*secureConn).raw}, err
}

// laneMuxer is yamux with a lane beside its streams, which carries the link. As a
// stream, each message would pass three more goroutines and be copied twice.
type laneMuxer struct{}

func (laneMuxer) NewConn(c net.Conn, isServer bool, scope network.PeerScope) (network.MuxedConn, error) {
	secure := c.(*secureConn)
	l := &lane{muxed: muxed{raw: secure.raw}, tls: secure, opened: make(chan struct{})}
	var err error
	l.MuxedConn, err = newYamux(&tunnel{Conn: secure, lane: l}, isServer, scope)
	return l, err
}

// lane is a connection that carries only the handshake at first, so strangers
// never reach yamux. After that, each frame holds a message or bytes of yamux.
type lane struct {
	muxed
	tls *secureConn
	// handshake runs once, whether the dialler or the swarm's notice comes first.
	handshake sync.Once
	failure   error

	// opened is closed once in is set.
	opened chan struct{}
	in     *receiver

	// writing keeps frames whole, and guards the fields below.
	writing  sync.Mutex
	finished bool
	// unflushed counts the bytes of yamux that wait for a call of flush.
	unflushed int
}

func (l *lane) As(target any) bool {
	if found, ok := target.(**lane); ok {
		*found = l
		return true
	}
	return l.muxed.As(target)
}

func (l *lane) Read(p []byte) (int, error)  { return l.tls.Read(p) }
func (l *lane) Write(p []byte) (int, error) { return l.tls.Write(p) }
func (l *lane) cut()                        { l.raw.Close() }

// receive leaves the reading to yamux's goroutine, through the tunnel.
func (l *lane) receive(in *receiver) error {
	l.in = in
	close(l.opened)
	<-l.raw.closed
	return net.ErrClosed
}

func (l *lane) send(batch []*codec.Page) error {
	for _, p := range batch {
		if err := l.sendPage(p); err != nil {
			return err
		}
	}
	l.flush()
	return nil
}

func (l *lane) flush() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.unflushed = 0
	if l.raw.release() != nil {
		l.cut()
	}
}

func (l *lane) sendPage(p *codec.Page) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for data := range p.Pieces() {
		for piece := range slices.Chunk(data, pageSize) {
			if _, err := l.tls.Write(piece); err != nil {
				return err
			}
			// The socket's buffer stays small enough for the processor's cache.
			if err := l.raw.releaseOver(pageSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// reserve reports whether offer may be called, which it then must be.
func (l *lane) reserve() bool { return l.raw.direct != nil && l.writing.TryLock() }

// offer writes a small page without blocking, and reports whether all of it has left.
func (l *lane) offer(p *codec.Page) bool {
	defer l.writing.Unlock()
	if _, err := l.tls.Write(p.Buf); err != nil {
		l.cut()
		return false
	}
	return l.raw.offer()
}

func (l *lane) finish() {
	_ = l.raw.SetReadDeadline(time.Now().Add(partTimeout))
	l.writing.Lock()
	defer l.writing.Unlock()
	l.finished = true
	_ = l.tls.CloseWrite()
	_ = l.raw.release()
}
