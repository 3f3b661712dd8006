package directory

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// Publish sends descriptors to one peer.
func (d *Directory) Publish(to guid.ID, descs ...*wire.Descriptor) {
	if to == d.env.Self() {
		return
	}
	for some := range slices.Chunk(descs, wire.MaxPublished) {
		m := &wire.Publish{}
		for _, desc := range some {
			m.Descriptors = append(m.Descriptors, *desc)
		}
		d.env.Send(to, m)
	}
}

// Spread sends a new descriptor to its members, to its former ones, and to the peers
// that are the root of some key in its arc, since those are whom others ask.
func (d *Directory) Spread(desc *wire.Descriptor, former wire.Members) {
	var to []guid.ID
	for _, m := range slices.Concat(desc.Members, former) {
		to = append(to, m.Peer)
	}
	near := d.ring.LeafSet()
	if len(near) > 0 {
		to = append(to, slices.MinFunc(near, guid.ID{Hi: desc.Arc.First()}.Nearer))
		to = append(to, slices.MinFunc(near, guid.ID{Hi: desc.Arc.Last()}.Nearer))
	}
	for _, id := range near {
		if desc.Arc.Contains(id.Hi) {
			to = append(to, id)
		}
	}
	slices.SortFunc(to, guid.ID.Compare)
	for _, id := range slices.Compact(to) {
		d.Publish(id, desc)
	}
}

// PullSoon asks both neighbours for the arcs within reach peers of this one. It waits a
// tick, because changes of the leaf set come in runs.
func (d *Directory) PullSoon(reach int) {
	if d.pulling {
		return
	}
	d.pulling = true
	d.env.After(timing.Tick, func() {
		d.pulling = false
		d.pull(reach)
	})
}

func (d *Directory) pull(reach int) {
	near := d.ring.LeafSet()
	n := len(near)
	if n == 0 {
		return
	}
	ask := &wire.FindArcs{}
	ask.First, ask.Last = d.span(reach)
	for _, id := range slices.Compact([]guid.ID{near[0], near[n-1]}) {
		d.env.Send(id, ask)
	}
}

// Find asks the root of a position for its descriptor.
func (d *Directory) Find(position uint64) { d.find(position, false) }

// Search is Find for when that has not helped. It also asks at the midpoint of each arc
// that might hold the position, which is where that arc's replicas are.
func (d *Directory) Search(position uint64) { d.find(position, true) }

func (d *Directory) find(position uint64, wide bool) {
	depth := placement.Bits(d.ring.Size())
	if r := d.Lookup(position); r != nil {
		depth = max(depth, r.Descriptor.Arc.Bits)
	}
	place, now := wire.ArcOf(position, depth), d.env.Now()
	if at, ok := d.asked[place]; ok && now-at < timing.Heartbeat {
		return
	}
	d.asked[place] = now
	ask := &wire.FindArcs{First: position, Last: position}
	d.ring.Route(guid.ID{Hi: position}, ask)
	if !wide {
		return
	}
	for bits := uint8(placement.FoundingBits); bits <= min(depth+1, wire.MaxBits); bits++ {
		d.ring.Route(wire.ArcOf(position, bits).Midpoint(), ask)
	}
	// The roots may all be new, so a neighbour chosen by chance is asked too.
	if near := d.ring.LeafSet(); len(near) > 0 {
		d.env.Send(near[d.env.Rand().IntN(len(near))], ask)
	}
}
