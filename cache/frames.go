package cache

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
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

// deadline moves a stream's deadline only now and then, because each move starts a
// timer. It may be a sixteenth later than was asked for.
type deadline struct {
	set func(time.Time) error
	at  time.Time
}

func (d *deadline) move(to time.Time) {
	var slack time.Duration
	if !to.IsZero() {
		slack = max(time.Until(to)/16, 0)
	}
	if latest := to.Add(slack); d.at.Before(to) || d.at.After(latest) {
		d.at = latest
		_ = d.set(latest) // the stream has failed, and will say so
	}
}

// writeBuffers are shared, so that an idle stream holds none. Each fills one frame of yamux.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10-12) }}

// frameWriter may be used by two goroutines: the body's and the beats'.
type frameWriter struct {
	stream  ring.Stream
	timeout time.Duration

	mu       sync.Mutex
	deadline deadline
	out      *bufio.Writer // nil while nothing waits
	err      error
}

func newFrameWriter(s ring.Stream, timeout time.Duration) *frameWriter {
	return &frameWriter{stream: s, timeout: timeout, deadline: deadline{set: s.SetWriteDeadline}}
}

func (w *frameWriter) message(m codec.Coder, flush bool) error {
	return w.write(frameMessage, codec.Append(make([]byte, 0, 512), m), flush)
}

// write fails for good once it has failed.
func (w *frameWriter) write(kind byte, payload []byte, flush bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if w.out == nil {
		w.out = writeBuffers.Get().(*bufio.Writer)
		w.out.Reset(w.stream)
	}
	w.deadline.move(time.Now().Add(w.timeout))
	_, w.err = w.out.Write(codec.AppendHeader(append(w.out.AvailableBuffer(), kind), len(payload)))
	// A larger piece would pass the buffer by, and leave a tiny frame of yamux.
	for piece := range slices.Chunk(payload, w.out.Size()) {
		_, w.err = w.out.Write(piece) // a bufio.Writer repeats its first error
	}
	if flush {
		w.err = w.out.Flush()
		w.out.Reset(nil)
		writeBuffers.Put(w.out)
		w.out = nil
	}
	return w.err
}

// bodyWriter writes frames of data. If the body may pause, each leaves at once.
type bodyWriter struct {
	*frameWriter
	pauses bool
}

func (w bodyWriter) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, objects.ChunkSize) {
		if err := w.write(frameData, chunk, w.pauses); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// frameReader reads a message, and then is the body that follows it.
type frameReader struct {
	stream   ring.Stream
	in       *bufio.Reader
	patience time.Duration
	deadline deadline
	// due is the deadline for the next read of the stream.
	due     time.Time
	left    int64 // of the current frame
	ended   bool
	release func() bool
}

func newFrameReader(s ring.Stream, patience time.Duration) *frameReader {
	r := &frameReader{stream: s, patience: patience, deadline: deadline{set: s.SetReadDeadline}}
	r.in = bufio.NewReader(timedStream{r})
	return r
}

// timedStream gives the other side more time with each byte that comes.
type timedStream struct{ *frameReader }

func (s timedStream) Read(p []byte) (int, error) {
	s.deadline.move(s.due)
	n, err := s.stream.Read(p)
	s.due = time.Now().Add(s.patience)
	return n, err
}

// next returns the kind of the next frame that is no beat.
func (r *frameReader) next() (kind byte, err error) {
	for kind = frameBeat; kind == frameBeat; {
		header, err := r.in.Peek(1 + codec.HeaderSize)
		if err != nil {
			return 0, lost(err)
		}
		size, err := codec.BodySize(header[1:], maxMessage)
		if err != nil {
			return 0, lost(err)
		}
		kind, r.left = header[0], int64(size)
		_, _ = r.in.Discard(len(header))
		if r.left > 0 && kind > frameData {
			return 0, lost(codec.ErrMalformed)
		}
	}
	return kind, nil
}

// lost hides its cause from errors.Is: a stream's EOF is not the body's.
func lost(cause error) error { return fmt.Errorf("%w: %s", errPeerLost, cause.Error()) }

// message waits until the deadline for a first sign of life.
func (r *frameReader) message(deadline time.Time, m codec.Coder) error {
	r.due = deadline
	kind, err := r.next()
	if err != nil {
		return err
	}
	if kind != frameMessage {
		return lost(codec.ErrMalformed)
	}
	data := make([]byte, r.left)
	r.left = 0
	if _, err = io.ReadFull(r.in, data); err == nil {
		err = codec.Decode(data, m)
	}
	if err != nil {
		return lost(err)
	}
	return nil
}

func (r *frameReader) Read(p []byte) (int, error) {
	r.due = time.Now().Add(r.patience)
	for r.left == 0 {
		if r.ended {
			return 0, io.EOF
		}
		switch kind, err := r.next(); {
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
	// All of a frame is on its way, and a file is written faster in large pieces.
	n, err := io.ReadFull(r.in, p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if err != nil {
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
