//go:build !linux

package store

import "os"

func openDirect(string) *os.File { return nil }

func directBuffer(size int) ([]byte, func() error, error) {
	return make([]byte, size), func() error { return nil }, nil
}
