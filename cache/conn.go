package cache

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
)

// maxCorked is the largest body that is worth copying to save a system call.
const maxCorked = 48 << 10

// clientConn can send several writes as one. net/http sends the first 4 KiB of a
// response by themselves, which wakes the client twice for a small file.
type clientConn struct {
	*origin.CountedConn
	// held is nil unless a handler has corked the connection.
	held []byte
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// connOf returns nil if the handler runs on a server of the caller's.
func connOf(r *http.Request) *clientConn {
	conn, _ := r.Context().Value(connKey{}).(*clientConn)
	return conn
}

// ReadFrom lets net/http send files by sendfile(2).
func (c *clientConn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

func (c *clientConn) Write(p []byte) (int, error) {
	if c.held == nil {
		return c.CountedConn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

// sendWhole writes a body that has arrived, and a small one together with its headers.
func sendWhole(w http.ResponseWriter, r *http.Request, body *objects.Reader) (int64, error) {
	conn := connOf(r)
	if conn == nil || body.Length() > maxCorked || body.Length() < 2<<10 {
		return body.Send(w)
	}
	buffer := objects.Chunks.Get().(*[objects.ChunkSize]byte)
	defer objects.Chunks.Put(buffer)
	conn.held = buffer[:0]
	sent, err := body.Send(w)
	_ = http.NewResponseController(w).Flush() // it only adds to held
	response := conn.held
	conn.held = nil
	if _, failure := conn.Write(response); failure != nil {
		return 0, failure
	}
	return sent, err
}
