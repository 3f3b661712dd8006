//go:build unix

package store

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// shortages are the errors that pass once there is room again.
var shortages = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE}

func freeSpace(dir string) (space, error) {
	var s unix.Statfs_t
	err := unix.Statfs(dir, &s)
	return spaceOf(&s), err
}

func spaceOf(s *unix.Statfs_t) space {
	free := space{bytes: uint64(max(s.Bavail, 0)) * blockUnit(s), inodes: uint64(s.Ffree)} //nolint:unconvert // Systems differ.
	if s.Files == 0 {
		free.inodes = math.MaxUint64 // This file system makes them as it goes.
	}
	return free
}
