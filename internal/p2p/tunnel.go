package p2p

import (
	"encoding/binary"
	"fmt"
	"net"
	"runtime/debug"
	"time"

	"github.com/kringle/kringle/internal/codec"
)

// tunnel is a lane as yamux sees it.
type tunnel struct {
	net.Conn
	lane *lane
	// left is what remains of the frame that yamux is reading.
	left int
	// head lets a header and a short body share one TLS record.
	head [512]byte
}

func (t *tunnel) awaitOpening() error {
	select {
	case <-t.lane.opened:
		return nil
	case <-t.lane.raw.closed:
		return net.ErrClosed
	}
}

// Read handles the link's messages on its way to the next bytes of yamux.
func (t *tunnel) Read(p []byte) (n int, err error) {
	defer crashOnPanic()
	err = t.awaitOpening()
	for t.left == 0 && err == nil {
		t.left, err = t.lane.in.frames()
	}
	if err != nil {
		return 0, err
	}
	n, err = t.lane.in.Read(p[:min(len(p), t.left)])
	t.left -= n
	return n, err
}

// crashOnPanic keeps yamux from recovering. Messages are handled on its
// goroutine, and a peer must not run on with its state half changed.
func crashOnPanic() {
	if cause := recover(); cause != nil {
		report := fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
		go func() { panic(report) }()
		select {}
	}
}

func (t *tunnel) Write(p []byte) (int, error) {
	if err := t.awaitOpening(); err != nil {
		return 0, err
	}
	l := t.lane
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.finished {
		return len(p), nil // An error would close the connection under its last message.
	}
	binary.BigEndian.PutUint32(t.head[:], yamuxFrame|uint32(len(p)))
	n := copy(t.head[codec.HeaderSize:], p)
	_, err := l.tls.Write(t.head[:codec.HeaderSize+n])
	if err == nil && n < len(p) {
		_, err = l.tls.Write(p[n:])
	}
	if err != nil {
		return 0, err
	}
	l.unflushed += len(p)
	if l.unflushed >= readBuffer {
		l.unflushed = 0
		return len(p), l.raw.release()
	}
	// Opening, using and closing a stream each write a few bytes. They share a system call.
	if l.unflushed == len(p) {
		go l.flush()
	}
	return len(p), nil
}

// SetWriteDeadline does nothing: the socket sets its own for each write.
func (*tunnel) SetWriteDeadline(time.Time) error { return nil }
