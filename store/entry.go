package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
)

// entry is one version of a key, as Badger holds it.
type entry struct {
	key     []byte
	version uint64
	// stored is nil for a deletion.
	stored []byte
}

// newEntry takes a key that ends in the complement of its version, as Badger's do.
func newEntry(key []byte, flags byte, value []byte) (entry, bool) {
	n := len(key) - 8
	if n <= 0 {
		return entry{}, false
	}
	if flags&flagDeleted != 0 {
		value = nil
	}
	return entry{key[:n], ^binary.BigEndian.Uint64(key[n:]), value}, true
}

// compare orders by key, and then the newest first.
func (e entry) compare(other entry) int {
	if order := bytes.Compare(e.key, other.key); order != 0 {
		return order
	}
	return cmp.Compare(other.version, e.version)
}

func (e entry) clone() entry { return entry{bytes.Clone(e.key), e.version, bytes.Clone(e.stored)} }
