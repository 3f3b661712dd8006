// Package directory keeps the descriptors of the arcs near a peer and of those that it
// has used, and trades them with other peers. They are hints: a replica checks every
// request against its own.
package directory

import (
	"cmp"
	"iter"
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

// Ring is what a directory needs of the overlay.
type Ring interface {
	// LeafSet is clockwise from this peer.
	LeafSet() []guid.ID
	Size() float64
	Route(key guid.ID, m wire.Message)
}

// Route is what is known of the way to one arc.
type Route struct {
	Descriptor *wire.Descriptor
	// Leader is a guess, or zero.
	Leader guid.ID
	// Index is one that the arc's log has reached.
	Index uint64
}

// Directory is one peer's routes.
type Directory struct {
	env  proc.Env
	ring Ring

	routes map[wire.Arc]*Route
	// list has the routes in the order of their arcs.
	list []*Route
	// depths has a bit for each length of prefix in routes.
	depths uint64
	// asked holds when the ring was last asked about a place.
	asked   map[wire.Arc]time.Duration
	pulling bool
}

// New returns an empty directory.
func New(env proc.Env, ring Ring) *Directory {
	return &Directory{env: env, ring: ring, routes: map[wire.Arc]*Route{}, asked: map[wire.Arc]time.Duration{}}
}

// Add notes a descriptor, and reports whether it is news.
func (d *Directory) Add(desc *wire.Descriptor) bool {
	r := d.routes[desc.Arc]
	switch {
	case r == nil:
		r = &Route{}
		d.routes[desc.Arc] = r
		d.list = slices.Insert(d.list, d.index(desc.Arc), r)
		d.depths |= 1 << desc.Arc.Bits
	case !desc.Newer(r.Descriptor):
		return false
	case desc.Generation != r.Descriptor.Generation:
		r.Index = 0 // A recovered arc's log may be shorter.
	}
	r.Descriptor = desc
	r.Index = max(r.Index, desc.Epoch.Index)
	if !slices.Contains(desc.Peers(), r.Leader) {
		r.Leader = guid.ID{}
	}
	return true
}

// index is where an arc stands, or would stand, in the list.
func (d *Directory) index(a wire.Arc) int {
	i, _ := slices.BinarySearchFunc(d.list, a, func(r *Route, a wire.Arc) int { return r.Descriptor.Arc.Compare(a) })
	return i
}

// Get returns the route of exactly this arc, or nil.
func (d *Directory) Get(a wire.Arc) *Route { return d.routes[a] }

// Lookup returns the newest route that covers a position, or nil.
func (d *Directory) Lookup(position uint64) *Route {
	return d.covering(wire.ArcOf(position, wire.MaxBits))
}

func (d *Directory) covering(a wire.Arc) (best *Route) {
	for depths := d.depths & (2<<a.Bits - 1); depths != 0; depths &= depths - 1 {
		r := d.routes[wire.ArcOf(a.Prefix, uint8(bits.TrailingZeros64(depths)))]
		if r != nil && (best == nil || r.Descriptor.Newer(best.Descriptor)) {
			best = r
		}
	}
	return best
}

// Between returns the descriptors that reach into the positions clockwise from first to
// last, but for those that a newer one covers.
func (d *Directory) Between(first, last uint64) (found []*wire.Descriptor) {
	if first == last {
		if r := d.Lookup(first); r != nil {
			found = append(found, r.Descriptor)
		}
		return found
	}
	for r := range d.reaching(first, last) {
		if d.covering(r.Descriptor.Arc) == r {
			found = append(found, r.Descriptor)
		}
	}
	return found
}

// reaching yields the routes that reach into the positions clockwise from first to last.
// Its time does not grow with the routes that a peer has gathered elsewhere.
func (d *Directory) reaching(first, last uint64) iter.Seq[*Route] {
	return func(yield func(*Route) bool) {
		startsWithin := func(a wire.Arc) bool { return a.First()-first <= last-first }
		for depths := d.depths; depths != 0; depths &= depths - 1 {
			a := wire.ArcOf(first, uint8(bits.TrailingZeros64(depths)))
			if r := d.routes[a]; r != nil && !startsWithin(a) && !yield(r) {
				return
			}
		}
		start := d.index(wire.Arc{Prefix: first})
		for i := range d.list {
			r := d.list[(start+i)%len(d.list)]
			if !startsWithin(r.Descriptor.Arc) || !yield(r) {
				return
			}
		}
	}
}

// Near yields the descriptors within reach peers of this one, but for those that another
// is known to supersede at either end.
func (d *Directory) Near(reach int) iter.Seq[*wire.Descriptor] {
	return func(yield func(*wire.Descriptor) bool) {
		for r := range d.reaching(d.span(reach)) {
			a := r.Descriptor.Arc
			if d.Lookup(a.First()) == r && d.Lookup(a.Last()) == r && !yield(r.Descriptor) {
				return
			}
		}
	}
}

// span returns the positions of the farthest peers within reach on each side.
func (d *Directory) span(reach int) (first, last uint64) {
	near := d.ring.LeafSet()
	if len(near) < 2*reach {
		return 0, math.MaxUint64
	}
	return near[len(near)-reach].Hi, near[reach-1].Hi
}

// Shrink forgets the routes farthest from this peer, once there are too many.
func (d *Directory) Shrink() {
	clear(d.asked)
	if len(d.list) <= maxRoutes {
		return
	}
	self := d.env.Self().Hi
	distance := func(r *Route) uint64 { return min(r.Descriptor.Arc.Prefix-self, self-r.Descriptor.Arc.Prefix) }
	slices.SortStableFunc(d.list, func(a, b *Route) int { return cmp.Compare(distance(a), distance(b)) })
	const kept = maxRoutes * 3 / 4
	for _, r := range d.list[kept:] {
		delete(d.routes, r.Descriptor.Arc)
	}
	d.list = slices.SortedFunc(slices.Values(d.list[:kept]), func(a, b *Route) int { return a.Descriptor.Arc.Compare(b.Descriptor.Arc) })
}
