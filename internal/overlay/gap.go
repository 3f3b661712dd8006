package overlay

import (
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/leafset"
)

const (
	// reserveFor is time enough for a joiner to draw its key and join.
	reserveFor  = 10 * time.Second
	maxReserved = 256
)

// reservation is a place that a joiner is about to take.
type reservation struct {
	point guid.ID
	at    time.Duration
}

// Gap finds a wide gap for a joiner: the widest in the leaf set of a random
// peer. Joiners under way count as peers, so that they do not crowd into one.
func (o *Overlay) Gap(done func(middle, width guid.ID)) {
	answer := func(_ guid.ID, m *wire.Arrived) {
		if m != nil && len(m.Gap) == 2 {
			done(m.Gap[0], m.Gap[1])
		} else {
			done(o.takeGap())
		}
	}
	if o.whole() || o.outside() {
		o.later(func() { answer(o.self, nil) })
	} else {
		o.request(wire.Route{Key: guid.Random(o.net.Rand()), Purpose: wire.RouteGap}, answer)
	}
}

func (o *Overlay) takeGap() (middle, width guid.ID) {
	first, last := o.self, o.self
	if !o.whole() {
		first, last = o.leafs.Span()
	}
	points := append(o.LeafSet(), o.self)
	for _, r := range o.reserved {
		points = append(points, r.point)
	}
	start := first
	middle, width = first.Add(guid.ID{Hi: 1 << 63}), guid.ID{Hi: math.MaxUint64, Lo: math.MaxUint64}
	var widest guid.ID
	for _, end := range append(leafset.New(first, len(points)+2, points...).Members(), first) {
		if gap := end.Sub(start); widest.Less(gap) {
			widest, middle, width = gap, start.Add(gap.Half()), gap
		}
		if start = end; end == last {
			break
		}
	}
	o.reserve(middle)
	if !o.outside() {
		m := &wire.Reserve{Point: middle}
		for _, peer := range o.leafs.Members() {
			o.net.Send(peer, m)
		}
	}
	return middle, width
}

func (o *Overlay) reserve(point guid.ID) {
	if len(o.reserved) == maxReserved {
		o.reserved = slices.Delete(o.reserved, 0, 1)
	}
	o.reserved = append(o.reserved, reservation{point, o.net.Now()})
}

func (o *Overlay) expireReservations() {
	for len(o.reserved) > 0 && o.since(o.reserved[0].at) > reserveFor {
		if o.reserved = o.reserved[1:]; len(o.reserved) == 0 {
			o.reserved = nil
		}
	}
}
