package store

import (
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/btree"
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

// Batch is a set of changes to the state.
type Batch struct {
	// pairs holds each key once, in the order of arrival, and at says where.
	pairs []pair
	at    map[string]int
	// sorted has the first inSorted of the pairs. It is filled only for views, since a tree
	// costs several times what a map does.
	sorted   btree.Map[string, change]
	inSorted int
}

type pair struct {
	key string
	change
}

// Set changes a key. A nil value deletes it.
func (b *Batch) Set(key string, value []byte) { b.set(key, change{data: value}) }

// set returns the change that it has replaced, if any.
func (b *Batch) set(key string, c change) (old change, replaced bool) {
	i, replaced := b.at[key]
	if !replaced {
		if b.at == nil {
			b.at = map[string]int{}
		}
		b.at[key] = len(b.pairs)
		b.pairs = append(b.pairs, pair{key, c})
		return change{}, false
	}
	old, b.pairs[i].change = b.pairs[i].change, c
	if i < b.inSorted {
		b.sorted.Set(key, c)
	}
	return old, true
}

func (b *Batch) get(key string) (change, bool) {
	i, ok := b.at[key]
	if !ok {
		return change{}, false
	}
	return b.pairs[i].change, true
}

// tree returns the changes for a view. Only the event loop may call it.
func (b *Batch) tree() *btree.Map[string, change] {
	for _, p := range b.pairs[b.inSorted:] {
		b.sorted.Set(p.key, p.change)
	}
	b.inSorted = len(b.pairs)
	return &b.sorted
}

// inOrder returns the changes in the order of their keys.
func (b *Batch) inOrder() []*pair {
	pairs := make([]*pair, len(b.pairs))
	for i := range pairs {
		pairs[i] = &b.pairs[i]
	}
	slices.SortFunc(pairs, func(a, b *pair) int { return strings.Compare(a.key, b.key) })
	return pairs
}

// All yields the changes in the order of their keys.
func (b *Batch) All(yield func(key string, value []byte) bool) {
	for _, p := range b.inOrder() {
		if !yield(p.key, p.value(Whole).Data) {
			return
		}
	}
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
