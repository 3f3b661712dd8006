package store

import (
	"os"
	"syscall"
)

// syncData is Sync without the file's times, which would cost a journal write.
func syncData(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }
