package store

import "golang.org/x/sys/windows"

// FreeBytes returns the room that is left on the disk that holds dir.
func FreeBytes(dir string) (free uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}
