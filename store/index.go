package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"unsafe"

	"github.com/tidwall/btree"
)

// Badger takes a lost table or a damaged block for a missing key, or shows an
// older version in its place. So the store keeps its own account of the live
// records in memory, and believes Badger only where the two agree.

// mark stands for one record: 2 bytes of its key's hash, and 3 of its checksum.
type mark [5]byte

func keyMark(key []byte) (m mark) {
	binary.LittleEndian.PutUint16(m[:], uint16(crc32.Checksum(key, castagnoli)*0x9e3779b1>>16))
	return m
}

// markOf returns the mark of a value as Badger holds it, which starts with its checksum.
func markOf(key, stored []byte) mark {
	m := keyMark(key)
	copy(m[2:], stored)
	return m
}

func (m mark) number() uint64 { return uint64(binary.LittleEndian.Uint32(m[:]))<<8 | uint64(m[4]) }

// digest sums up a set of records, in any order.
type digest struct{ count, sum uint64 }

func (d *digest) add(m mark) {
	d.count++
	d.sum += m.number()
}

func (d *digest) remove(m mark) {
	d.count--
	d.sum -= m.number()
}

// marks are in no order.
type marks []mark

// page is all keys from its start up to the next page's: the marks of the loose ones, and
// the bundle of the others, if it has one.
type page struct {
	marks
	bundle *bundle
	// later is at least the number of loose records that are newer than the bundle.
	later int
}

// hidden is at least the number of the bundle's records that loose ones hide.
func (p page) hidden() int {
	if p.bundle == nil {
		return 0
	}
	return min(p.later, len(p.marks), int(p.bundle.count))
}

func (p page) empty() bool { return len(p.marks) == 0 && p.bundle == nil }

// A page starts with up to pageSize marks, and is made anew when it has more than maxPage.
// It is the least that a scan reads.
const (
	pageSize = 64
	maxPage  = 256
)

// find returns the place of the first mark that starts with some bytes, or -1. It
// searches them as plain bytes, which the processor does 32 at a time.
func (p marks) find(start []byte) int {
	const size = len(mark{})
	all := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(p))), len(p)*size)
	for from := 0; ; {
		i := bytes.Index(all[from:], start)
		if i < 0 {
			return -1
		}
		from += i
		if from%size == 0 {
			return from / size
		}
		from++
	}
}

func (p marks) has(m mark) bool { return p.find(m[:]) >= 0 }

// mayHave is false only if Badger lacks the key.
func (p marks) mayHave(key []byte) bool {
	want := keyMark(key)
	return p.find(want[:2]) >= 0
}

func (p marks) digest() (d digest) {
	for _, m := range p {
		d.add(m)
	}
	return d
}

// replace changes the mark of a key in place. Its old value or its new one may be nil.
func (p marks) replace(key, old, stored []byte) marks {
	if old != nil {
		gone := markOf(key, old)
		p[p.find(gone[:])] = p[len(p)-1]
		p = p[:len(p)-1]
	}
	if stored != nil {
		p = append(p, markOf(key, stored))
	}
	return p
}

// index is the account of one commit. It never changes once it is shared.
type index struct {
	commit uint64
	// digest sums up Badger's live records, and counts the bundled ones too.
	digest
	// log is how far the log was synced at that commit.
	log position
	// bytes is about what the live records take in Badger's tables, and bundled in bundles.
	bytes, bundled int64
	// pages are by their starts, of which "" and firstUserKey are always two.
	pages *btree.Map[string, page]
}

func newIndex() *index {
	x := &index{pages: btree.NewMap[string, page](8)}
	x.pages.Set("", page{})
	x.pages.Set(firstUserKey, page{})
	return x
}

// next returns a copy for the next commit to change. They share what stays the same.
func (x *index) next() *index {
	next := *x
	next.commit, next.pages = x.commit+1, x.pages.Copy()
	return &next
}

// include counts a live record of Badger's.
func (x *index) include(key, stored []byte) {
	x.add(markOf(key, stored))
	x.bytes += tableBytes(len(key), len(stored))
	if b, ok := bundleIn(stored); ok {
		x.count += uint64(b.count)
		x.bundled += int64(b.size)
	}
}

func (x *index) exclude(key, stored []byte) {
	x.remove(markOf(key, stored))
	x.bytes -= tableBytes(len(key), len(stored))
	if b, ok := bundleIn(stored); ok {
		x.count -= uint64(b.count)
		x.bundled -= int64(b.size)
	}
}

// placedPage is a page and its start.
type placedPage struct {
	from string
	page
}

func (x *index) pageOf(key []byte) (at placedPage) {
	x.pages.Descend(unsafe.String(unsafe.SliceData(key), len(key)), func(from string, p page) bool {
		at = placedPage{from, p}
		return false
	})
	return at
}

// countOnPage returns how many sorted records, of which the first is on a page, are on it.
func (x *index) countOnPage(at placedPage, records []record) (n int) {
	end := afterAll
	x.pages.Ascend(at.from, func(from string, _ page) bool {
		if from != at.from {
			end = from
		}
		return from == at.from
	})
	for n = 1; n < len(records) && string(records[n].key) < end; {
		n++
	}
	return n
}

// set puts a page in its place. Empty neighbours become one page.
func (x *index) set(from string, p page) {
	x.pages.Set(from, p)
	if !p.empty() {
		return
	}
	it := x.pages.Iter()
	if it.Seek(from) && it.Next() && it.Value().empty() && it.Key() != firstUserKey {
		x.pages.Delete(it.Key())
	}
	it = x.pages.Iter()
	if it.Seek(from) && it.Prev() && it.Value().empty() && from != firstUserKey {
		x.pages.Delete(from)
	}
}

// tableBytes is about what a record takes in a table.
func tableBytes(key, stored int) int64 { return int64(key + stored + 20) }
