package store

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"
)

// Batch is a set of changes to the state.
type Batch struct {
	// pairs holds each key once, in the order of arrival.
	pairs []pair
	// slots says where. Each is 0, or a key's hash with its place, from 1, in the low half. A get
	// looks in several batches with one hash, and in a map that took a tenth of an import's time.
	slots []uint64
	// sorted has the first inSorted of the pairs. It is filled only for views, since a tree
	// costs several times what the slots do.
	sorted   btree.Map[string, change]
	inSorted int
}

type pair struct {
	key string
	change
}

// hashedKey is a key, and the high half of its hash.
type hashedKey struct {
	key  string
	hash uint64
}

const placeMask = 1<<32 - 1

func hashed(key string) hashedKey { return hashedKey{key, maphash.String(cacheSeed, key) &^ placeMask} }

// newBatch has room for so many keys.
func newBatch(keys int) *Batch {
	b := &Batch{pairs: make([]pair, 0, keys)}
	b.growSlots(keys)
	return b
}

// growSlots keeps at least half of them free.
func (b *Batch) growSlots(keys int) {
	old := b.slots
	b.slots = make([]uint64, 2<<bits.Len(uint(keys)))
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := int(slot>>32) & (len(b.slots) - 1)
		for b.slots[i] != 0 {
			i = (i + 1) & (len(b.slots) - 1)
		}
		b.slots[i] = slot
	}
}

// find returns a key's place among the pairs, or else -1 and the slot that it should take.
func (b *Batch) find(k hashedKey) (place int, slot *uint64) {
	for i := int(k.hash >> 32); len(b.slots) > 0; i++ {
		slot = &b.slots[i&(len(b.slots)-1)]
		place = int(*slot&placeMask) - 1
		if place < 0 || *slot&^placeMask == k.hash && b.pairs[place].key == k.key {
			return place, slot
		}
	}
	return -1, nil
}

// Set changes a key. A nil value deletes it.
func (b *Batch) Set(key string, value []byte) { b.set(key, change{data: value}) }

// set returns the change that it has replaced, if any.
func (b *Batch) set(key string, c change) (old change, replaced bool) {
	if 2*len(b.pairs) >= len(b.slots) {
		b.growSlots(len(b.pairs))
	}
	k := hashed(key)
	i, slot := b.find(k)
	if i < 0 {
		b.pairs = append(b.pairs, pair{key, c})
		*slot = k.hash | uint64(len(b.pairs))
		return change{}, false
	}
	old, b.pairs[i].change = b.pairs[i].change, c
	if i < b.inSorted {
		b.sorted.Set(key, c)
	}
	return old, true
}

func (b *Batch) get(k hashedKey) (change, bool) {
	i, _ := b.find(k)
	if i < 0 {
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

// rank is a pair's place, and 8 bytes of its key.
type rank struct {
	word  uint64
	place int
}

// inOrder returns the changes in the order of their keys.
func (b *Batch) inOrder() []*pair {
	ranks := make([]rank, len(b.pairs))
	for i := range ranks {
		ranks[i].place = i
	}
	b.sort(ranks, 0)
	pairs := make([]*pair, len(ranks))
	for i, r := range ranks {
		pairs[i] = &b.pairs[r.place]
	}
	return pairs
}

// sort orders keys that share so many bytes. It fetches each key once for 8 more, where
// plain comparisons would wait for memory a dozen times.
func (b *Batch) sort(ranks []rank, shared int) {
	const few, deepest = 8, 256
	if len(ranks) <= few || shared >= deepest {
		slices.SortFunc(ranks, func(x, y rank) int { return cmp.Compare(b.pairs[x.place].key, b.pairs[y.place].key) })
		return
	}
	for i := range ranks {
		var word [8]byte
		key := b.pairs[ranks[i].place].key
		copy(word[:], key[min(shared, len(key)):])
		ranks[i].word = binary.BigEndian.Uint64(word[:])
	}
	slices.SortFunc(ranks, func(x, y rank) int { return cmp.Compare(x.word, y.word) })
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n].word == ranks[0].word {
			n++
		}
		if n > 1 {
			b.sort(ranks[:n], shared+8)
		}
		ranks = ranks[n:]
	}
}

// All yields the changes in the order of their keys.
func (b *Batch) All(yield func(key string, value []byte) bool) {
	for _, p := range b.inOrder() {
		if !yield(p.key, p.value(Whole).Data) {
			return
		}
	}
}
