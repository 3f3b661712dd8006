package objects

import (
	"bytes"
	"io"
	"sync/atomic"
)

// overflow is the rest of a sound download that its file could not take.
type overflow struct {
	rest   io.ReadCloser
	taken  atomic.Bool
	others Resume
}

func newOverflow(unwritten []byte, body io.ReadCloser, others Resume) *overflow {
	return &overflow{others: others, rest: struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(bytes.Clone(unwritten)), body), body}}
}

// take gives its first caller the download under way, and others their own.
func (o *overflow) take(offset int64, sum uint32) (io.ReadCloser, error) {
	if o.taken.CompareAndSwap(false, true) {
		return o.rest, nil
	}
	return o.others(offset, sum)
}

// close ends the download if nobody took it.
func (o *overflow) close() {
	if o != nil && o.taken.CompareAndSwap(false, true) {
		o.rest.Close()
	}
}
