package api

import (
	"io"
	"net/http"
	"sync"
)

var bulkBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// bulkWriter sends a large body in large writes. net/http makes a system call,
// and wakes the client, for each 32 KiB.
type bulkWriter struct{ http.ResponseWriter }

func (w bulkWriter) ReadFrom(r io.Reader) (int64, error) {
	buffer := bulkBuffers.Get().(*[256 << 10]byte)
	defer bulkBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w.ResponseWriter}, r, buffer[:])
}
