package store

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"sync"
)

// cache holds the records that were last read or written, as Badger has them. Every
// put reads the record that it replaces, first on the event loop and then in its
// commit, and a read of Badger would cost a quarter of the put.
//
// It is a ring of bytes with no pointer in it, so it costs the collector nothing.
// An entry is the commit from which it holds (8 bytes), the lengths of its key and
// value (2 each), and those two.
type cache struct {
	mu   sync.Mutex
	ring []byte
	// head counts the bytes ever written.
	head uint64
	// A slot is 0, or 16 bits of a key's hash and then one more than its entry's position.
	slots [1 << 14][4]uint64
}

const (
	cacheBytes   = 8 << 20
	cacheHeader  = 12
	positionMask = 1<<48 - 1
)

var cacheSeed = maphash.MakeSeed()

// find returns a key's slot and entry, or else the slot that it should take.
func (c *cache) find(key []byte) (slot *uint64, tag uint64, entry []byte) {
	hash := maphash.Bytes(cacheSeed, key)
	slots, tag := &c.slots[hash%uint64(len(c.slots))], hash&^positionMask
	slot = &slots[0]
	for i, s := range slots {
		if s&^positionMask == tag && s != 0 && (c.head-(s-1))&positionMask <= cacheBytes {
			entry = c.ring[(s-1)%cacheBytes:]
			if bytes.Equal(entry[cacheHeader:][:binary.LittleEndian.Uint16(entry[8:])], key) {
				return &slots[i], tag, entry
			}
		}
		if s&positionMask < *slot&positionMask {
			slot = &slots[i]
		}
	}
	return slot, tag, nil
}

// get returns a copy of a key's value at a commit, or nil if it is not known.
func (c *cache) get(key []byte, commit uint64) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _, entry := c.find(key)
	if entry == nil || binary.LittleEndian.Uint64(entry) > commit {
		return nil
	}
	return append([]byte(nil), entry[cacheHeader+len(key):][:binary.LittleEndian.Uint16(entry[10:])]...)
}

// set notes a key's value from a commit on, unless a later one is known.
func (c *cache) set(key, stored []byte, commit uint64) {
	if len(stored) > storedHead+SmallSize {
		stored = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	slot, tag, entry := c.find(key)
	if entry != nil && binary.LittleEndian.Uint64(entry) > commit {
		return
	}
	// A value of the same size stays in its place, which the processor has just fetched.
	if entry == nil || int(binary.LittleEndian.Uint16(entry[10:])) != len(stored) {
		entry = c.extend(cacheHeader + len(key) + len(stored))
		*slot = tag | (c.head-uint64(len(entry))+1)&positionMask
	}
	binary.LittleEndian.PutUint64(entry, commit)
	binary.LittleEndian.PutUint16(entry[8:], uint16(len(key)))
	binary.LittleEndian.PutUint16(entry[10:], uint16(len(stored)))
	copy(entry[cacheHeader:], key)
	copy(entry[cacheHeader+len(key):], stored)
}

// extend returns the ring's next bytes, in one piece. The ring grows as it is used.
func (c *cache) extend(size int) []byte {
	at := int(c.head % cacheBytes)
	if at+size > cacheBytes {
		c.head, at = c.head+uint64(cacheBytes-at), 0
	}
	if at+size > len(c.ring) {
		grown := make([]byte, min(cacheBytes, 2*(at+size)))
		copy(grown, c.ring)
		c.ring = grown
	}
	c.head += uint64(size)
	return c.ring[at:][:size]
}
