//go:build unix

package store

import "golang.org/x/sys/unix"

// FreeBytes returns the room that is left on the disk that holds dir.
func FreeBytes(dir string) (uint64, error) {
	var s unix.Statfs_t
	err := unix.Statfs(dir, &s)
	return s.Bavail * uint64(s.Bsize), err
}
