//go:build !linux || race

package quiet

import "net"

// The race detector must see the calls, to know that a read follows its write.
func wrap(c *net.TCPConn) net.Conn { return c }
