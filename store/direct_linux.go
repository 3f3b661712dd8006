package store

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openDirect opens a file for writes past the page cache, or returns nil.
func openDirect(fsys fileSystem, path string) file {
	f, _ := fsys.OpenFile(path, os.O_WRONLY|unix.O_DIRECT) // Some file systems refuse.
	return f
}

// directBuffer returns memory for such writes. In huge pages it reaches the disk
// in few pieces, which doubles the speed of a virtual one.
func directBuffer(size int) (buf []byte, free func() error, err error) {
	if buf, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return nil, nil, err
	}
	_ = unix.Madvise(buf, unix.MADV_HUGEPAGE) // It works without them too.
	return buf, func() error { return unix.Munmap(buf) }, nil
}

// readCached reads only from the page cache. It fails with errUncached, or else with
// ErrUnsupported, which leaves it to a plain read to find what is wrong.
func readCached(f file, data []byte, offset int64) error {
	conn, ok := f.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	result := errors.ErrUnsupported
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a closed file.
			switch n, err := unix.Preadv2(int(fd), [][]byte{data}, offset, unix.RWF_NOWAIT); {
			case err == nil && n == len(data):
				result = nil
			case err == nil || errors.Is(err, unix.EAGAIN):
				result = errUncached
			}
		})
	}
	return result
}
