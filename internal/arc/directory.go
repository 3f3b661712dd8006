package arc

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

// maxRoutes bounds the arcs that a peer remembers.
const maxRoutes = 16384

// route is what is known of the way to one arc.
type route struct {
	desc   *wire.Descriptor
	leader guid.ID // a guess, or zero
	// index is one that the arc's log has reached.
	index uint64
}

// directory holds the descriptors of the arcs near this peer and of those that it
// has used. They are hints: a replica checks every request against its own.
type directory struct {
	routes map[wire.Arc]*route
	list   []*route
	depths uint64 // a bit for each length of prefix in routes
	pull   proc.Timer
	// asked holds when the ring was last asked about a place.
	asked map[wire.Arc]time.Duration
}

// add notes a descriptor, and returns the newest route of its arc.
func (d *directory) add(desc *wire.Descriptor) *route {
	r := d.routes[desc.Arc]
	if r == nil {
		r = &route{}
		d.routes[desc.Arc], d.list = r, append(d.list, r)
		d.depths |= 1 << desc.Arc.Bits
	}
	if r.desc == nil || desc.Newer(r.desc) {
		if r.desc == nil || r.desc.Generation != desc.Generation {
			r.index = 0
		}
		r.desc, r.index = desc, max(r.index, desc.Epoch.Index)
		if !slices.Contains(desc.Peers(), r.leader) {
			r.leader = guid.ID{}
		}
	}
	return r
}

// lookup returns the newest route that covers a position, or nil.
func (d *directory) lookup(pos uint64) *route { return d.covering(wire.ArcOf(pos, wire.MaxBits)) }

func (d *directory) covering(a wire.Arc) (best *route) {
	for depths := d.depths & (2<<a.Bits - 1); depths != 0; depths &= depths - 1 {
		r := d.routes[wire.ArcOf(a.Prefix, uint8(bits.TrailingZeros64(depths)))]
		if r != nil && (best == nil || r.desc.Newer(best.desc)) {
			best = r
		}
	}
	return best
}

// between returns the descriptors that reach into the positions clockwise from
// first to last, but for those that a newer one covers.
func (d *directory) between(first, last uint64) (found []*wire.Descriptor) {
	if first == last {
		if r := d.lookup(first); r != nil {
			found = append(found, r.desc)
		}
		return found
	}
	for _, r := range d.list {
		if a := r.desc.Arc; (a.Contains(first) || a.First()-first <= last-first) && d.covering(a) == r {
			found = append(found, r.desc)
		}
	}
	return found
}

// shrink forgets the routes farthest from this peer, once there are too many.
func (d *directory) shrink(self uint64) {
	d.asked = nil
	if len(d.list) <= maxRoutes {
		return
	}
	distance := func(r *route) uint64 { return min(r.desc.Arc.Prefix-self, self-r.desc.Arc.Prefix) }
	slices.SortStableFunc(d.list, func(a, b *route) int { return cmp.Compare(distance(a), distance(b)) })
	for _, r := range d.list[maxRoutes*3/4:] {
		delete(d.routes, r.desc.Arc)
	}
	d.list = slices.Clone(d.list[:maxRoutes*3/4])
}

func (h *Host) publish(to guid.ID, descs ...*wire.Descriptor) {
	if to == h.self {
		return
	}
	for some := range slices.Chunk(descs, wire.MaxPublished) {
		m := &wire.Publish{}
		for _, d := range some {
			m.Descriptors = append(m.Descriptors, *d)
		}
		h.env.Send(to, m)
	}
}

// spread sends a new descriptor to its members, to its former ones, and to the
// peers that are the root of some key in its arc.
func (h *Host) spread(d *wire.Descriptor, former wire.Members) {
	var to []guid.ID
	for _, m := range slices.Concat(d.Members, former) {
		to = append(to, m.Peer)
	}
	if near := h.ring.LeafSet(); len(near) > 0 {
		to = append(to, slices.MinFunc(near, guid.ID{Hi: d.Arc.First()}.Nearer), slices.MinFunc(near, guid.ID{Hi: d.Arc.Last()}.Nearer))
		for _, id := range near {
			if d.Arc.Contains(id.Hi) {
				to = append(to, id)
			}
		}
	}
	slices.SortFunc(to, guid.ID.Compare)
	for _, id := range slices.Compact(to) {
		h.publish(id, d)
	}
}

// pullDescriptors asks both neighbours for the arcs around this peer.
func (h *Host) pullDescriptors() {
	h.directory.pull = nil
	near := slices.SortedFunc(slices.Values(h.ring.LeafSet()), func(a, b guid.ID) int { return a.Sub(h.self).Compare(b.Sub(h.self)) })
	n, reach := len(near), h.config.Replicas
	if n == 0 {
		return
	}
	ask := &wire.FindArcs{Last: math.MaxUint64}
	if n >= 2*reach {
		ask = &wire.FindArcs{First: near[n-reach].Hi, Last: near[reach-1].Hi}
	}
	for _, id := range slices.Compact([]guid.ID{near[0], near[n-1]}) {
		h.env.Send(id, ask)
	}
}

// find asks the root of a position for its descriptor. A wide search also asks at
// the midpoint of each arc that might hold it, where that arc's replicas are.
func (h *Host) find(pos uint64, wide bool) {
	d, depth := &h.directory, h.wantedBits()
	if r := d.lookup(pos); r != nil {
		depth = max(depth, r.desc.Arc.Bits)
	}
	place, now := wire.ArcOf(pos, depth), h.env.Now()
	if at, ok := d.asked[place]; ok && now-at < heartbeat {
		return
	}
	if d.asked == nil {
		d.asked = map[wire.Arc]time.Duration{}
	}
	d.asked[place] = now
	ask := &wire.FindArcs{First: pos, Last: pos}
	h.ring.Route(guid.ID{Hi: pos}, ask)
	if !wide {
		return
	}
	for b := uint8(foundingBits); b <= min(depth+1, wire.MaxBits); b++ {
		h.ring.Route(wire.ArcOf(pos, b).Midpoint(), ask)
	}
	// The roots may all be new, so a neighbour chosen by chance is asked too.
	if near := h.ring.LeafSet(); len(near) > 0 {
		h.env.Send(near[h.env.Rand().IntN(len(near))], ask)
	}
}
