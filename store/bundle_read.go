package store

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"sync"
)

// readBundle reads into buf, if that has room. Any key of its page may be in a damaged
// bundle, so that ends the store.
func (r *records) readBundle(b *bundle, buf []byte) (bundleData, error) {
	data := slices.Grow(buf[:0], int(b.size))[:b.size]
	err := r.blobs.withFile(b.file, true, func(f file) error {
		_, err := f.ReadAt(data, b.offset)
		return err
	})
	lost := errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || isUnreadable(err)
	if lost || err == nil && crc32.Checksum(data, castagnoli) != b.sum {
		err = r.condemn(fmt.Errorf("%w: records in %s are missing or changed", ErrDamagedTable, b.file))
	}
	return bundleData{data, int(b.count)}, err
}

// bundleCache holds the bundles that gets have read last, for those who read neighbouring
// keys. Each is read straight into its slot, so a miss makes no garbage.
type bundleCache [256]struct {
	mu sync.Mutex
	of *bundle
	bundleData
}

// findBundled returns a key's value in a bundle, or nil.
func (r *records) findBundled(b *bundle, key []byte) (stored []byte, err error) {
	slot := &r.bundles[b.sum%uint32(len(r.bundles))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.of != b {
		slot.of = nil
		slot.bundleData, err = r.readBundle(b, slot.bytes)
		if err != nil {
			return nil, err
		}
		slot.of = b
	}
	return bytes.Clone(slot.find(key)), nil
}
