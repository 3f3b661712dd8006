package store

import "slices"

// arena hands out short runs of bytes from few allocations.
type arena struct{ buf []byte }

// take returns an empty slice with room for exactly n bytes.
func (a *arena) take(n int) []byte {
	if cap(a.buf)-len(a.buf) < n {
		a.buf = slices.Grow([]byte(nil), max(n, min(2*cap(a.buf), 128<<10), 1<<10))
	}
	start := len(a.buf)
	a.buf = a.buf[:start+n]
	return a.buf[start : start : start+n]
}

func (a *arena) join(head, rest []byte) []byte {
	return append(append(a.take(len(head)+len(rest)), head...), rest...)
}

// clone keeps nil as nil.
func (a *arena) clone(b []byte) []byte {
	if b == nil {
		return nil
	}
	return append(a.take(len(b)), b...)
}

// reset lets it hand out the same bytes again.
func (a *arena) reset() { a.buf = a.buf[:0] }
