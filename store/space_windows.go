package store

import (
	"math"
	"syscall"

	"golang.org/x/sys/windows"
)

// shortages are the errors that pass once there is room again.
var shortages = []error{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL,
	windows.ERROR_DISK_QUOTA_EXCEEDED, windows.ERROR_TOO_MANY_OPEN_FILES}

func freeSpace(dir string) (space, error) {
	free := space{inodes: math.MaxUint64}
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free.bytes, nil, nil)
	}
	return free, err
}
