package store

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// blockUnit is what free blocks are counted in. On virtiofs, Bsize is 256 times that.
func blockUnit(s *unix.Statfs_t) uint64 { return uint64(cmp.Or(s.Frsize, s.Bsize)) }
