package cache

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/ring"
)

// tape is a stream that plays back what was written to it.
type tape struct {
	ring.Stream
	data bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)     { return t.data.Read(p) }
func (t *tape) Write(p []byte) (int, error)    { return t.data.Write(p) }
func (*tape) SetReadDeadline(time.Time) error  { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }

func recordedReply(body string) []byte {
	var t tape
	out := newFrameWriter(&t, time.Second)
	head := &objects.Head{Status: 200, Length: -1, Header: http.Header{"Vary": {"Accept"}, "Cache-Control": {"max-age=5"}}}
	_ = out.write(frameBeat, nil, false)
	_ = out.write(frameMessage, codec.Append(nil, &reply{verdict: withBody, head: head}), false)
	_, _ = pump(bodyWriter{out, false}, iotest.HalfReader(strings.NewReader(body)))
	_ = out.write(frameEnd, nil, true)
	return t.data.Bytes()
}

func playBack(data []byte, m codec.Coder) ([]byte, error) {
	in := newFrameReader(&tape{data: *bytes.NewBuffer(data)}, time.Second)
	if err := in.message(time.Time{}, m); err != nil {
		return nil, err
	}
	return io.ReadAll(in)
}

func TestOnlyAWholeStreamIsAWholeBody(t *testing.T) {
	data := recordedReply("hello")
	for n := range len(data) + 1 {
		body, err := playBack(data[:n], new(reply))
		if whole := err == nil; whole != (n == len(data)) || whole && string(body) != "hello" {
			t.Errorf("%d of %d bytes gave %q and %v", n, len(data), body, err)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(recordedReply("hello"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = playBack(data, new(question))
		var r reply
		body, err := playBack(data, &r)
		if len(body) > len(data) || err == nil && r.hasHead() && (r.head.Status < 200 || r.tier > fromOrigin) {
			t.Errorf("accepted %+v with %d bytes", r, len(body))
		}
	})
}
