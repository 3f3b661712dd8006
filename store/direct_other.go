//go:build !linux

package store

import "errors"

func openDirect(fileSystem, string) file { return nil }

func directBuffer(size int) ([]byte, func() error, error) {
	return make([]byte, size), func() error { return nil }, nil
}

func readCached(file, []byte, int64) error { return errors.ErrUnsupported }
