package cache

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// A frame is a kind, a 32-bit length and that many bytes.
const (
	frameMessage = iota + 1
	frameData
	// frameBeat lets an asker tell a slow origin from a frozen home.
	frameBeat
	frameEnd
	// frameCut says that the origin broke off.
	frameCut

	maxMessage = 2 * origin.MaxHeader
	// writeTimeout frees a home of an asker that has stopped reading.
	writeTimeout = 2 * time.Minute
)

var (
	errPeerLost = errors.New("lost the peer")
	errCut      = errors.New("the download broke off at its home")
)

// frameWriter may be used by two goroutines: the body's and the beats'.
type frameWriter struct {
	stream ring.Stream
	mu     sync.Mutex
	out    *bufio.Writer
}

func newFrameWriter(s ring.Stream) *frameWriter {
	return &frameWriter{stream: s, out: bufio.NewWriter(s)}
}

func (w *frameWriter) write(kind byte, payload []byte, flush bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.stream.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = w.out.Write(codec.AppendHeader([]byte{kind}, len(payload)))
	if _, err := w.out.Write(payload); err != nil || !flush { // a bufio.Writer repeats its first error
		return err
	}
	return w.out.Flush()
}

// copy sends a body and its end. Unless it is whole, each part leaves at once.
func (w *frameWriter) copy(body io.Reader, whole bool) (sent int64, cut error) {
	chunk := objects.Chunks.Get().(*[objects.ChunkSize]byte)
	defer objects.Chunks.Put(chunk)
	for {
		n, err := body.Read(chunk[:])
		if n > 0 && w.write(frameData, chunk[:n], !whole) != nil {
			return sent, nil
		}
		if sent += int64(n); errors.Is(err, io.EOF) {
			_ = w.write(frameEnd, nil, true)
			return sent, nil
		}
		if err != nil {
			return sent, err
		}
	}
}

// frameReader reads a message, and then is the body that follows it.
type frameReader struct {
	stream   ring.Stream
	in       *bufio.Reader
	patience time.Duration
	left     int64 // of the current frame
	ended    bool
	release  func() bool
}

func newFrameReader(s ring.Stream, patience time.Duration) *frameReader {
	return &frameReader{stream: s, in: bufio.NewReader(s), patience: patience}
}

// next returns the kind of the next frame that is no beat. The first frame has
// until the deadline, and each beat earns more time.
func (r *frameReader) next(deadline time.Time) (kind byte, err error) {
	for kind = frameBeat; kind == frameBeat; deadline = time.Now().Add(r.patience) {
		_ = r.stream.SetReadDeadline(deadline)
		kind, err = r.in.ReadByte()
		if err != nil {
			return 0, lost(err)
		}
		size, err := codec.ReadHeader(r.in, maxMessage)
		if err != nil {
			return 0, lost(err)
		}
		r.left = int64(size)
		if r.left > 0 && kind > frameData {
			return 0, lost(codec.ErrMalformed)
		}
	}
	return kind, nil
}

// lost hides its cause from errors.Is: a stream's EOF is not the body's.
func lost(cause error) error { return fmt.Errorf("%w: %s", errPeerLost, cause.Error()) }

func (r *frameReader) message(deadline time.Time, m codec.Coder) error {
	kind, err := r.next(deadline)
	if err != nil {
		return err
	}
	if kind != frameMessage {
		return lost(codec.ErrMalformed)
	}
	data := make([]byte, r.left)
	r.left = 0
	_ = r.stream.SetReadDeadline(time.Now().Add(r.patience))
	if _, err = io.ReadFull(r.in, data); err == nil {
		err = codec.Decode(data, m)
	}
	if err != nil {
		return lost(err)
	}
	return nil
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.left == 0 {
		if r.ended {
			return 0, io.EOF
		}
		switch kind, err := r.next(time.Now().Add(r.patience)); {
		case err != nil:
			return 0, err
		case kind == frameCut:
			return 0, errCut
		case kind == frameEnd:
			r.ended = true
		case kind != frameData:
			return 0, lost(codec.ErrMalformed)
		}
	}
	_ = r.stream.SetReadDeadline(time.Now().Add(r.patience))
	n, err := r.in.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); err != nil {
		return n, lost(err)
	}
	return n, nil
}

// abort stops the other side, and any read that waits.
func (r *frameReader) abort() { _ = r.stream.Reset() }

func (r *frameReader) Close() error {
	r.release()
	r.abort()
	return nil
}
