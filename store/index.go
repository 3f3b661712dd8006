package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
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

// page is the marks of all keys from its first up to the next page's, in no order.
type page []mark

// A page starts with pageSize marks, and is cut up when it has more than maxPage.
// It is the least that a scan reads.
const (
	pageSize = 64
	maxPage  = 256
)

// find returns the place of the first mark that starts with some bytes, or -1. It
// searches the page as plain bytes, which the processor does 32 at a time.
func (p page) find(start []byte) int {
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

func (p page) has(m mark) bool { return p.find(m[:]) >= 0 }

// mayHave is false only if the key is absent.
func (p page) mayHave(key []byte) bool {
	want := keyMark(key)
	return p.find(want[:2]) >= 0
}

func (p page) digest() (d digest) {
	for _, m := range p {
		d.add(m)
	}
	return d
}

// index is the account of one commit. It never changes once it is shared.
type index struct {
	commit uint64
	digest
	// log is how far the log was synced at that commit.
	log position
	// bytes is about what the live records take in Badger's tables.
	bytes int64
	// pages are by their first keys, of which "" is always one.
	pages *btree.Map[string, page]
	// own is the start of the page that was copied last, which no older index shares.
	own *mark
}

func newIndex() *index {
	x := &index{pages: btree.NewMap[string, page](8)}
	x.pages.Set("", nil)
	return x
}

// next returns a copy for the next commit to change. They share what stays the same.
func (x *index) next() *index {
	return &index{commit: x.commit + 1, digest: x.digest, log: x.log, bytes: x.bytes, pages: x.pages.Copy()}
}

// placedPage is a page and its first key.
type placedPage struct {
	from string
	page
}

func (x *index) pageOf(key string) (at placedPage) {
	x.pages.Descend(key, func(first string, marks page) bool {
		at = placedPage{first, marks}
		return false
	})
	return at
}

// add counts a new record. It returns the page's first key, and whether the page
// has just become too large.
func (x *index) add(key string, at placedPage, m mark) (from string, overfull bool) {
	x.digest.add(m)
	from, p := at.from, at.page
	if len(p) == 0 {
		from = key // Scans skip the deleted keys before it, which may be very many.
	}
	if len(p) == cap(p) {
		p = append(make(page, 0, len(p)+len(p)/4+8), p...)
	}
	// Older copies are shorter, so they do not see this mark.
	x.pages.Set(from, append(p, m))
	return from, len(p) == maxPage
}

// replace changes the mark of a record.
func (x *index) replace(at placedPage, old, m mark) {
	x.digest.remove(old)
	x.digest.add(m)
	from, p := at.from, at.page
	// A commit's keys come in order, so one copy serves all that are on a page.
	if &p[0] != x.own {
		p = slices.Clone(p)
		x.own = &p[0]
		x.pages.Set(from, p)
	}
	p[p.find(old[:])] = m
}

func (x *index) remove(at placedPage, old mark) {
	x.digest.remove(old)
	from, p := at.from, at.page
	if len(p) > 1 {
		i := p.find(old[:])
		x.pages.Set(from, slices.Concat(p[:i], p[i+1:]))
		return
	}
	// Empty neighbours become one page.
	x.pages.Set(from, nil)
	it := x.pages.Iter()
	if it.Seek(from) && it.Next() && len(it.Value()) == 0 {
		x.pages.Delete(it.Key())
	}
	it = x.pages.Iter()
	if it.Seek(from) && it.Prev() && len(it.Value()) == 0 {
		x.pages.Delete(from)
	}
}

// pager cuts records that come in order into pages.
type pager struct {
	index *index
	from  string
	marks page
	last  []byte
}

func (p *pager) add(key []byte, m mark) {
	if len(p.marks) == pageSize {
		p.finish()
		// The shortest text that parts two pages spares memory.
		n := 0
		for n < len(p.last) && p.last[n] == key[n] {
			n++
		}
		p.from = string(key[:n+1])
	}
	p.marks = append(p.marks, m)
	p.last = append(p.last[:0], key...)
}

func (p *pager) finish() {
	p.index.pages.Set(p.from, slices.Clone(p.marks))
	p.marks = p.marks[:0]
}

// tableBytes is about what a record takes in a table.
func tableBytes(key, stored int) int64 { return int64(key + stored + 20) }
