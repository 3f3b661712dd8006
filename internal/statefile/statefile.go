// Package statefile keeps one small record in a file that only its owner can
// read. A crash leaves the old record or the new one, and damage is found.
package statefile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/store"
)

// ErrDamaged reports a file that does not hold what was written to it.
var ErrDamaged = errors.New("is damaged")

// Write replaces the file with v, and syncs it.
func Write(path string, v codec.Coder) error {
	data := codec.Append(nil, v)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return store.WriteFile(path, data)
}

// Read fills v from the file, and reports whether there is one.
func Read(path string, v codec.Coder) (found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	n := len(data) - crc32.Size
	if n < 0 || crc32.ChecksumIEEE(data[:n]) != binary.BigEndian.Uint32(data[n:]) || codec.Decode(data[:n], v) != nil {
		return true, fmt.Errorf("%s %w", path, ErrDamaged)
	}
	return true, nil
}
