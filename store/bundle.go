package store

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

// Badger spends several microseconds on each entry, and more with each level that it has.
// So in a large state, the small records of a page lie together in a file of ours, as a
// bundle. Badger holds a listing of it, and the page's loose records: those that have
// changed since, or are large. A loose record hides the bundle's.

const (
	// bundleSize is about the most that a bundle takes. A get reads all of it.
	bundleSize = 10 << 10
	// leastBundle is worth a listing.
	leastBundle = 1 << 10
	// maxBundled bounds a bundle's records, all of which a scan parses.
	maxBundled = 512
	// maxBundledKey keeps a bundle's offsets within 2 bytes.
	maxBundledKey = 2 << 10
)

// bundle says where one is. It never changes once it is shared.
type bundle struct {
	address
	size, sum uint32
	count     uint16
}

// listing is Badger's record of a bundle.
type listing struct {
	// from is the start of its page, and last is no less than its last key.
	from, last string
	*bundle
}

func listingKey(from string) []byte { return []byte(listingPrefix + from) }

// record encodes, big-endian: the file's number and the offset (8 bytes each), the file's count,
// the size, the CRC-32C and the number of records (4 each), and then the last key.
func (l listing) record() record {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, 128), l.file.number)
	value = binary.BigEndian.AppendUint64(value, uint64(l.offset))
	for _, n := range [...]uint32{l.file.count, l.size, l.sum, uint32(l.count)} {
		value = binary.BigEndian.AppendUint32(value, n)
	}
	key := listingKey(l.from)
	return record{key: key, stored: appendStored(nil, key, listsBundle, append(value, l.last...))}
}

// listingHead is the size of a listing's value, without the last key.
const listingHead = 2*8 + 4*4

// bundleIn returns the bundle that a sound value lists, if it does.
func bundleIn(stored []byte) (bundle, bool) {
	if kindOf(stored) != listsBundle {
		return bundle{}, false
	}
	value := stored[storedHead:]
	short := func(i int) uint32 { return binary.BigEndian.Uint32(value[16+4*i:]) }
	at := address{fileID{binary.BigEndian.Uint64(value), short(0)}, int64(binary.BigEndian.Uint64(value[8:]))}
	return bundle{address: at, size: short(1), sum: short(2), count: uint16(short(3))}, true
}

func listingIn(e entry) (listing, bool) {
	b, ok := bundleIn(e.stored)
	if !ok {
		return listing{}, false
	}
	return listing{string(e.key[len(listingPrefix):]), string(e.stored[storedHead+listingHead:]), new(b)}, true
}

// bundleable reports whether a record may go into a bundle. Pointers to large values stay
// loose, so that Badger alone tells what each file is needed for.
func bundleable(key, stored []byte) bool {
	return kindOf(stored) == plainValue && len(stored) <= storedHead+SmallSize && len(key) <= maxBundledKey && key[0] >= firstUserKey[0]
}

// bundleData is a bundle's bytes: the end of each field (2 bytes, little-endian), and
// then the fields. The first is the start that all keys share. Two follow for each record:
// the rest of its key, and its value as Badger would hold it.
type bundleData struct {
	bytes []byte
	count int
}

// appendBundle appends the bundle of those records that have a weight.
func appendBundle(buf []byte, records []record, count int) []byte {
	first := records[0].key
	shared, start := sharedStart(first, records[len(records)-1].key), len(buf)
	buf = append(append(buf, zeros[:2+4*count]...), first[:shared]...)
	ends := start
	endField := func(end int) {
		binary.LittleEndian.PutUint16(buf[ends:], uint16(end-start))
		ends += 2
	}
	endField(len(buf))
	for i := range records {
		if r := &records[i]; r.weight > 0 {
			buf = append(append(buf, r.key[shared:]...), r.stored...)
			endField(len(buf) - len(r.stored))
			endField(len(buf))
		}
	}
	return buf
}

// field is empty where the bytes are damaged.
func (d bundleData) field(i int) []byte {
	from := 2 + 4*d.count
	if from > len(d.bytes) {
		return nil
	}
	if i > 0 {
		from = int(binary.LittleEndian.Uint16(d.bytes[2*i-2:]))
	}
	to := int(binary.LittleEndian.Uint16(d.bytes[2*i:]))
	if from > to || to > len(d.bytes) {
		return nil
	}
	return d.bytes[from:to:to]
}

// find returns a key's value, or nil.
func (d bundleData) find(key []byte) []byte {
	rest, shares := bytes.CutPrefix(key, d.field(0))
	if !shares {
		return nil
	}
	i, found := sort.Find(d.count, func(i int) int { return bytes.Compare(rest, d.field(1+2*i)) })
	if !found {
		return nil
	}
	return d.field(2 + 2*i)
}

// appendRecords appends all records. Their keys go into the arena.
func (d bundleData) appendRecords(records []record, keys *arena) []record {
	shared, n := d.field(0), len(records)
	records = slices.Grow(records, d.count)[:n+d.count]
	for i := range d.count {
		r := &records[n+i]
		r.key, r.stored, r.loose = keys.join(shared, d.field(1+2*i)), d.field(2+2*i), nil
	}
	return records
}

// sharedStart returns how many of their first bytes two keys share.
func sharedStart(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// between returns the shortest text after one key and not after a later one. As the start
// of a page, it spares memory.
func between(last, next []byte) string { return string(next[:sharedStart(last, next)+1]) }
