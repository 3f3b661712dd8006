//go:build linux || darwin

package p2p

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps the kernel from queueing megabytes that it cannot send yet.
// On a slow line, a heartbeat would wait seconds behind a stream's download.
func limitUnsent(c syscall.RawConn) {
	_ = c.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 64<<10) })
}
