// Package routing holds what a peer knows of the ring beyond its leaf set:
// Pastry's prefix table, and the peers that it remembers from its own lookups.
// These are data structures only, and send nothing.
package routing

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

// Unmeasured is the round trip of a peer known only by hearsay. It loses to
// every measured one.
const Unmeasured = time.Duration(math.MaxInt64)

// Entry is a peer and the round trip to it.
type Entry struct {
	Peer guid.ID
	RTT  time.Duration
}

// Table is a prefix table. The slot in row r and column c holds peers that share
// r digits with the owner and have c as their next digit.
type Table struct {
	self    guid.ID
	perSlot int
	entries []Entry // all slots end to end, each padded with zero entries
}

// NewTable returns an empty table that keeps up to perSlot peers in each slot.
func NewTable(self guid.ID, perSlot int) *Table { return &Table{self: self, perSlot: perSlot} }

// Rows counts the rows down to the last that has ever been used.
func (t *Table) Rows() int { return len(t.entries) / t.rowLen() }

func (t *Table) rowLen() int { return guid.Base * t.perSlot }

// Slot returns a slot's entries, quickest first, valid until the next change.
func (t *Table) Slot(row, column int) []Entry {
	if row*t.rowLen() >= len(t.entries) {
		return nil
	}
	slot := t.entries[row*t.rowLen()+column*t.perSlot:][:t.perSlot:t.perSlot]
	for len(slot) > 0 && slot[len(slot)-1].Peer.IsZero() {
		slot = slot[:len(slot)-1]
	}
	return slot
}

// SlotFor returns the entries that share one more digit with key than the owner.
func (t *Table) SlotFor(key guid.ID) []Entry {
	if key == t.self {
		return nil
	}
	row := t.self.SharedPrefix(key)
	return t.Slot(row, key.Digit(row))
}

func find(slot []Entry, peer guid.ID) int {
	return slices.IndexFunc(slot, func(e Entry) bool { return e.Peer == peer })
}

// RTT returns the round trip to peer, if the table holds it.
func (t *Table) RTT(peer guid.ID) (time.Duration, bool) {
	slot := t.SlotFor(peer)
	if i := find(slot, peer); i >= 0 {
		return slot[i].RTT, true
	}
	return Unmeasured, false
}

// Bar is the round trip that peer has to beat to be worth offering.
func (t *Table) Bar(peer guid.ID) time.Duration {
	slot := t.SlotFor(peer)
	if len(slot) < t.perSlot {
		return Unmeasured
	}
	return slot[len(slot)-1].RTT
}

// Offer enters a peer if it improves its slot, or updates its round trip.
func (t *Table) Offer(peer guid.ID, rtt time.Duration) {
	if peer == t.self || peer.IsZero() {
		return
	}
	row := t.self.SharedPrefix(peer)
	if missing := (row+1)*t.rowLen() - len(t.entries); missing > 0 {
		t.entries = slices.Concat(t.entries, make([]Entry, missing))
	}
	slot := t.Slot(row, peer.Digit(row))
	i := find(slot, peer)
	switch {
	case i >= 0 && rtt == Unmeasured:
		return
	case i >= 0:
	case len(slot) < t.perSlot:
		i, slot = len(slot), slot[:len(slot)+1]
	default:
		if i = rival(slot, Entry{peer, rtt}, row); i < 0 {
			return
		}
	}
	slot[i] = Entry{peer, rtt}
	for ; i > 0 && slot[i].RTT < slot[i-1].RTT; i-- {
		slot[i], slot[i-1] = slot[i-1], slot[i]
	}
	for ; i+1 < len(slot) && slot[i+1].RTT < slot[i].RTT; i++ {
		slot[i], slot[i+1] = slot[i+1], slot[i]
	}
}

// rival returns the entry of a full slot that e should replace, or -1. Entries
// that differ in their next digit serve more keys in one hop, so e competes
// with one that shares that digit, and otherwise with the slowest.
func rival(slot []Entry, e Entry, row int) int {
	i := len(slot) - 1
	for j, other := range slot {
		if other.Peer.SharedPrefix(e.Peer) > row+1 {
			i = j
		}
	}
	if e.RTT >= slot[i].RTT {
		return -1
	}
	return i
}

// Remove takes a peer out, if it is there.
func (t *Table) Remove(peer guid.ID) {
	slot := t.SlotFor(peer)
	if i := find(slot, peer); i >= 0 {
		copy(slot[i:], slot[i+1:])
		slot[len(slot)-1] = Entry{}
	}
}

// Entries yields the entries of the rows from first up to, but without, end.
func (t *Table) Entries(first, end int) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for i := first * t.rowLen(); i < min(end*t.rowLen(), len(t.entries)); i++ {
			if e := t.entries[i]; !e.Peer.IsZero() && !yield(e) {
				return
			}
		}
	}
}

// All yields every entry, row by row.
func (t *Table) All() iter.Seq[Entry] { return t.Entries(0, guid.Digits) }
