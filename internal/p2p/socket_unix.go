//go:build unix

package p2p

import "syscall"

// writeOnce returns how much of data the kernel takes without waiting. An error
// counts as nothing: the link's writer will meet it again.
func writeOnce(c syscall.RawConn, data []byte) (n int) {
	_ = c.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	})
	return max(n, 0)
}
