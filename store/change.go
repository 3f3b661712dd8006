package store

import (
	"hash/crc32"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Part is a run of bytes for the log.
type Part struct {
	Data []byte
	// Place, if set, learns where the bytes are once they are synced. A value
	// among them then need not be written a second time.
	Place *Place
	// Served says that this peer is likely to read the values among them.
	Served bool
}

// Place is where the log last synced a Part. The zero value is nowhere.
type Place struct{ at atomic.Pointer[address] }

// offsetOf reports where in the part's own memory a slice lies, if it does.
func (p Part) offsetOf(inner []byte) (int, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(inner))) - uintptr(unsafe.Pointer(unsafe.SliceData(p.Data)))
	return int(offset), offset < uintptr(len(p.Data)) && int(offset)+len(inner) <= len(p.Data)
}

// change is a key's new value. That is data, unless the log has all but its head.
type change struct {
	data   []byte
	logged *logged
}

type logged struct {
	rest []byte
	// The rest lies at this offset in the part with this place.
	place  *Place
	offset int
}

// split returns the head of a large value, and the rest.
func (c change) split() (head, rest []byte) {
	if c.logged != nil {
		return c.data, c.logged.rest
	}
	return c.data[:HeadSize], c.data[HeadSize:]
}

func (c change) size() int {
	if c.logged != nil {
		return HeadSize + len(c.logged.rest)
	}
	return len(c.data)
}

// cost is about what the change takes of Badger.
func (c change) cost() int {
	if c.size() > SmallSize {
		return pointerSize
	}
	return c.size()
}

func (c change) value(depth Depth) Value {
	if c.logged != nil && depth >= Quick {
		return Value{slices.Concat(c.data, c.logged.rest), c.size()}
	}
	return Value{c.data, c.size()}
}

// pointer describes a large value whose rest is at an address.
func (c change) pointer(at address) pointer {
	head, rest := c.split()
	return pointer{at, uint32(c.size()), crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, rest), head}
}
