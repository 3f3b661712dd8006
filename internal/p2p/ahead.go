package p2p

import (
	"io"
	"sync"
)

var aheadBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// readAhead saves system calls in a burst, which TLS would read record by record.
// It takes a buffer only after a read that was filled, so a quiet link holds none.
type readAhead struct {
	buffer *[128 << 10]byte
	rest   []byte
	err    error
	// burst says that more was probably waiting at the last read.
	burst bool
}

func (a *readAhead) read(from io.Reader, p []byte) (int, error) {
	if a.buffer == nil && !a.burst {
		n, err := from.Read(p)
		a.burst = n == len(p) && n >= readBuffer/2
		return n, err
	}
	if a.buffer == nil {
		a.buffer = aheadBuffers.Get().(*[128 << 10]byte)
		var n int
		n, a.err = from.Read(a.buffer[:])
		a.rest, a.burst = a.buffer[:n], n > len(p)
	}
	n := copy(p, a.rest)
	a.rest = a.rest[n:]
	if len(a.rest) > 0 {
		return n, nil
	}
	aheadBuffers.Put(a.buffer)
	a.buffer, a.rest = nil, nil
	return n, a.err
}
