//go:build unix && (!linux || race)

package quiet

import "syscall"

func writeOnce(fd uintptr, data []byte) int {
	n, _ := syscall.Write(int(fd), data)
	return max(n, 0)
}
