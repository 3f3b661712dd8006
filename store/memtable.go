package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// The file of one of Badger's memtables has a header that starts with 8 zeros, and
// then entries: a byte of flags, a zero, the lengths of key and value as varints,
// a zero, the key, the value, and the CRC-32C of all that. Each transaction ends
// with an entry of its own.
const (
	memtableExt    = ".mem"
	memtableHeader = 20

	flagDeleted   = 1 << 0
	flagInTxn     = 1 << 6
	flagEndsTxn   = 1 << 7
	maxEntryField = 1 << 16
	// txnEndKey is the key of the entry that ends a transaction. Its value is the version.
	txnEndKey = "!badger!txn"
)

// memtableEntry parses the entry at the start of data. Its size is 0 if there is none.
func memtableEntry(data []byte) (e entry, endsTxn bool, size int) {
	if len(data) < 5 || data[1] != 0 || data[0] != flagEndsTxn && data[0]&^flagDeleted != flagInTxn {
		return entry{}, false, 0
	}
	at := 2
	var lengths [3]int
	for i := range lengths {
		length, n := binary.Uvarint(data[at:])
		if n <= 0 || length > maxEntryField {
			return entry{}, false, 0
		}
		lengths[i], at = int(length), at+n
	}
	valueAt := at + lengths[0]
	end := valueAt + lengths[1]
	if end+crc32.Size > len(data) || binary.BigEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return entry{}, false, 0
	}
	e, ok := newEntry(data[at:valueAt], data[0], data[valueAt:end])
	if !ok {
		return entry{}, false, 0
	}
	return e, data[0] == flagEndsTxn, end + crc32.Size
}

// finishedEnd returns the end of the whole transactions that start at an offset,
// or 0 if there are none.
func finishedEnd(data []byte, offset int) (end int) {
	for offset < len(data) {
		_, endsTxn, size := memtableEntry(data[offset:])
		if size == 0 {
			break
		}
		offset += size
		if endsTxn {
			end = offset
		}
	}
	return end
}

// memtableEnd returns how much of a memtable's file Badger would replay.
func memtableEnd(data []byte) int { return finishedEnd(data, memtableHeader) }

func memtableHeaderSound(data []byte) bool {
	return memtableEnd(data) == 0 || bytes.HasPrefix(data, zeros[:8])
}

// memtableEntries returns, sorted, the entries that Badger would replay. With
// pastFlaws it returns all that have a good checksum.
func memtableEntries(data []byte, pastFlaws bool) (entries []entry) {
	if !pastFlaws {
		data = data[:memtableEnd(data)]
	}
	for at := memtableHeader; at < len(data); {
		e, endsTxn, size := memtableEntry(data[at:])
		if size > 0 && !endsTxn {
			entries = append(entries, e)
		}
		at += max(size, 1)
	}
	slices.SortFunc(entries, entry.compare)
	return entries
}
