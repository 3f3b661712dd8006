//go:build !linux

package store

func openDirect(fileSystem, string) file { return nil }

func directBuffer(size int) ([]byte, func() error, error) {
	return make([]byte, size), func() error { return nil }, nil
}
