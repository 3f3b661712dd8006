// Package quiet reads and writes TCP connections without telling Go's scheduler.
//
// Their system calls never block. An ordinary one still wakes the runtime's monitor
// thread, to see if it does, and on a peer that is not saturated that costs more
// than the call: three context switches for each message.
package quiet

import "net"

// Conn returns a connection that behaves as c does, and may be c.
func Conn(c net.Conn) net.Conn {
	if tcp, ok := c.(*net.TCPConn); ok {
		return wrap(tcp)
	}
	return c
}
