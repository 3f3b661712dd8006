// Package quiet reads and writes TCP connections without telling Go's scheduler.
//
// Their system calls never block. An ordinary one still wakes the runtime's monitor
// thread, to see if it does, and on a peer that is not saturated that costs more
// than the call: three context switches for each message.
package quiet

import (
	"net"
	"syscall"
)

// Conn returns a connection that behaves as c does, and may be c.
func Conn(c net.Conn) net.Conn {
	if tcp, ok := c.(*net.TCPConn); ok {
		return wrap(tcp)
	}
	return c
}

// Offerer writes to a socket without waiting, for one goroutine at a time.
type Offerer struct {
	raw syscall.RawConn
	// These are kept here, so that an offer allocates nothing.
	write func(fd uintptr) bool
	data  []byte
	taken int
}

// NewOfferer returns the Offerer of a TCP connection.
func NewOfferer(raw syscall.RawConn) *Offerer {
	o := &Offerer{raw: raw}
	o.write = func(fd uintptr) bool {
		o.taken = writeOnce(fd, o.data)
		return true
	}
	return o
}

// Offer returns how much of data the kernel takes at once. An error counts as
// nothing: the next Write meets it again.
func (o *Offerer) Offer(data []byte) int {
	o.data, o.taken = data, 0
	_ = o.raw.Write(o.write)
	o.data = nil
	return o.taken
}
