package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// bundleReader reads bundles that may be damaged, from one file at a time.
type bundleReader struct {
	fs  fileSystem
	dir string
	id  fileID
	// file is nil if there is none.
	file file
	buf  []byte
}

// read returns a bundle's bytes, which last until the next call. What is lost is zeros.
func (r *bundleReader) read(b *bundle) (data bundleData, whole bool, err error) {
	if r.id != b.file {
		r.close()
		r.id = b.file
		r.file, err = r.fs.OpenFile(filepath.Join(r.dir, largeDir, b.file.String()), os.O_RDONLY)
	}
	if errors.Is(err, fs.ErrNotExist) || isUnreadable(err) {
		err = nil
	}
	if r.file == nil {
		return bundleData{}, false, err
	}
	r.buf = slices.Grow(r.buf[:0], int(b.size))[:b.size]
	readWhatIsThere(r.file, r.buf, b.offset)
	return bundleData{r.buf, int(b.count)}, crc32.Checksum(r.buf, castagnoli) == b.sum, nil
}

func (r *bundleReader) close() {
	if r.file != nil {
		_ = r.file.Close() // It was only read.
		r.file = nil
	}
}

// soundRecords returns those that have a good checksum of their own.
func (d bundleData) soundRecords() (entries []entry) {
	for _, r := range d.appendRecords(nil, new(arena)) {
		if sound(r.key, r.stored) {
			entries = append(entries, entry{key: r.key, stored: r.stored})
		}
	}
	return entries
}

// checkBundles reads them in the order of the disk. It takes the records that are lost
// out of the count, which then does not add up.
func (in *inspection) checkBundles(fsys fileSystem, dir string) error {
	reader := bundleReader{fs: fsys, dir: dir}
	defer reader.close()
	damaged := map[fileID]int{}
	for _, l := range slices.SortedFunc(slices.Values(in.listings), func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.file.number, b.file.number), cmp.Compare(a.file.count, b.file.count), cmp.Compare(a.offset, b.offset))
	}) {
		data, whole, err := reader.read(l.bundle)
		if err != nil {
			return err
		}
		if !whole {
			damaged[l.file]++
			in.index.count -= uint64(int(l.count) - len(data.soundRecords()))
		}
	}
	for id, n := range damaged {
		in.flaws[filepath.Join(largeDir, id.String())] = fmt.Sprintf("%d of its bundles cannot be read whole", n)
	}
	return nil
}

// unbundler takes Badger's live records in order, and shows each key's own to visit.
type unbundler struct {
	reader  bundleReader
	visit   func(entry) error
	waiting []listing
	// bundled is what is left of the current bundle.
	bundled []entry
	last    []byte
	// unread is how many records of bundles could not be read.
	unread int
}

func (u *unbundler) add(e entry) error {
	if l, ok := listingIn(e); ok {
		u.waiting = append(u.waiting, l)
		return nil
	}
	if err := u.showBefore(e.key); err != nil {
		return err
	}
	return u.show(e)
}

func (u *unbundler) finish() error { return u.showBefore([]byte(afterAll)) }

func (u *unbundler) showBefore(key []byte) (err error) {
	for err == nil {
		switch {
		case len(u.bundled) > 0 && bytes.Compare(u.bundled[0].key, key) < 0:
			err, u.bundled = u.show(u.bundled[0]), u.bundled[1:]
		case len(u.bundled) == 0 && len(u.waiting) > 0 && u.waiting[0].from <= string(key):
			err = u.nextBundle()
		default:
			return nil
		}
	}
	return err
}

func (u *unbundler) nextBundle() error {
	b := u.waiting[0].bundle
	data, _, err := u.reader.read(b)
	u.bundled, u.waiting = data.soundRecords(), u.waiting[1:]
	u.unread += int(b.count) - len(u.bundled)
	if len(u.waiting) > 0 {
		// Damage can bring back an older listing, of a page that has been divided since.
		u.bundled = slices.DeleteFunc(u.bundled, func(e entry) bool { return string(e.key) >= u.waiting[0].from })
	}
	return err
}

// show skips a record that a loose one has hidden.
func (u *unbundler) show(e entry) error {
	if bytes.Compare(e.key, u.last) <= 0 {
		return nil
	}
	u.last = append(u.last[:0], e.key...)
	if kindOf(e.stored) == erased {
		return nil
	}
	return u.visit(e)
}
