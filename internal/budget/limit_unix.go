//go:build unix

package budget

import "syscall"

// Limit is how many descriptors the process may have. It can change while the process runs.
func Limit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // The usual limit stands if it fails.
	return int(min(limit.Cur, 1<<24))
}
