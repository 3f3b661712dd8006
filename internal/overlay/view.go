package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/routing"
)

// maxKnown bounds the list that Known returns.
const maxKnown = 256

// Ready reports whether the peer has its place: a member answers for keys, and
// a guest has found the ring.
func (o *Overlay) Ready() bool { return o.phase == ready }

// LeafSet lists the leaf set clockwise from this peer, which is not in it.
func (o *Overlay) LeafSet() []guid.ID {
	// Most callers append this peer.
	return append(make([]guid.ID, 0, o.leafs.Len()+1), o.leafs.Members()...)
}

// Table lists the table by row and column, down to the last row in use.
func (o *Overlay) Table() [][][]guid.ID {
	var rows [][][]guid.ID
	for e := range o.table.All() {
		row := o.self.SharedPrefix(e.Peer)
		for len(rows) <= row {
			rows = append(rows, make([][]guid.ID, guid.Base))
		}
		slot := &rows[row][e.Peer.Digit(row)]
		*slot = append(*slot, e.Peer)
	}
	return rows
}

// Remembered counts the peers kept from earlier lookups.
func (o *Overlay) Remembered() int { return o.memory.Len() }

// Known lists the peers to keep on disk for Resume, most useful first.
func (o *Overlay) Known() []guid.ID {
	known := o.LeafSet()
	add := func(peer guid.ID) {
		if len(known) < maxKnown && !slices.Contains(known, peer) {
			known = append(known, peer)
		}
	}
	for _, l := range o.lost {
		add(l.peer)
	}
	for e := range o.table.All() {
		add(e.Peer)
	}
	return known
}

// RTT is the smoothed round trip to a peer, or zero if it was never measured.
func (o *Overlay) RTT(peer guid.ID) time.Duration {
	if rtt := o.rtt(peer); rtt != routing.Unmeasured {
		return rtt
	}
	return 0
}

// Size is the number of peers in the ring, guests apart. It is exact while the
// leaf set holds them all, and otherwise judged by the leaf set's density.
func (o *Overlay) Size() float64 {
	n := float64(o.leafs.Len())
	if !o.outside() {
		n++
	}
	if o.whole() {
		return n
	}
	return max(n, 1/o.leafs.Spacing())
}

// Root returns the known peer closest to key. It is sure if the leaf set covers
// the key, and no answer is awaited from that peer or a closer one.
func (o *Overlay) Root(key guid.ID) (root guid.ID, sure bool) {
	if !o.outside() {
		root = o.self
	}
	for _, peer := range o.leafs.Members() {
		root = nearer(key, root, peer)
	}
	if o.covers(key) {
		sure = o.phase == ready && !root.IsZero()
		for peer := range o.probes {
			// A guest is ready before it has found all of its leaf set.
			sure = sure && key.Nearer(root, peer) < 0 && (!o.cfg.Guest || o.leafs.Has(peer))
		}
		return root, sure
	}
	for e := range o.table.All() {
		root = nearer(key, root, e.Peer)
	}
	for a := range o.memory.Around(key, 1) {
		root = nearer(key, root, a.Peer)
	}
	return root, false
}

// nearer returns whichever of best, which may be zero, and peer is closer to key.
func nearer(key, best, peer guid.ID) guid.ID {
	if best.IsZero() || key.Nearer(peer, best) < 0 {
		return peer
	}
	return best
}

// whole reports whether the leaf set holds the whole ring, for all that this
// peer knows.
func (o *Overlay) whole() bool {
	for e := range o.table.All() {
		if !o.leafs.Has(e.Peer) {
			return false
		}
	}
	return !o.leafs.Full() || !o.pulse.crowded
}

func (o *Overlay) covers(key guid.ID) bool { return o.leafs.Covers(key) || o.whole() }
