//go:build unix && (!linux || race)

package quiet

import "syscall"

// WriteOnce returns how much of data the kernel takes without waiting. An error
// counts as nothing: the next Write meets it again.
func WriteOnce(c syscall.RawConn, data []byte) (n int) {
	_ = c.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	})
	return max(n, 0)
}
