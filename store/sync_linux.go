package store

import (
	"os"
	"syscall"
)

// syncData is Sync without the file's times, which would cost a journal write.
func syncData(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }

// openDirect opens a file for writes past the page cache, or returns nil.
func openDirect(path string) *os.File {
	f, _ := os.OpenFile(path, os.O_WRONLY|syscall.O_DIRECT, 0) // Some file systems refuse.
	return f
}
