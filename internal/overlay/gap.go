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
	gapSamples  = 4
)

// reservation is a place that a joiner is about to take.
type reservation struct {
	wire.Reserve
	at time.Duration
}

// Gap finds a wide gap for a joiner: the best in the leaf sets of a few random
// peers. Joiners under way count as peers, so that they do not crowd into one.
// It answers within four heartbeats.
func (o *Overlay) Gap(done func(middle, width guid.ID)) {
	finish := func(gap *wire.Gap) {
		if gap == nil {
			gap = o.takeGap()
		}
		done(gap.Middle, gap.Width)
	}
	if o.whole() || o.outside() {
		o.later(func() { finish(nil) })
		return
	}
	keys := make([]guid.ID, gapSamples)
	for i := range keys {
		keys[i] = guid.Random(o.net.Rand())
	}
	o.askGaps(wire.RouteFindGap, keys, func(best *wire.Gap) {
		if best == nil {
			finish(nil)
		} else {
			o.askGaps(wire.RouteTakeGap, []guid.ID{best.Middle}, finish)
		}
	})
}

// askGaps passes on the neediest gap that the keys' roots name in time, or nil.
func (o *Overlay) askGaps(purpose wire.Purpose, keys []guid.ID, done func(*wire.Gap)) {
	var best *wire.Gap
	awaited := len(keys)
	deadline := o.net.After(2*o.cfg.Heartbeat, func() {
		awaited = -1
		done(best)
	})
	for _, key := range keys {
		o.request(wire.Route{Key: key, Purpose: purpose}, func(_ guid.ID, m *wire.Arrived) {
			if m != nil && m.Gap != nil && (best == nil || m.Gap.Need > best.Need) {
				best = m.Gap
			}
			if awaited--; awaited == 0 {
				deadline.Stop()
				done(best)
			}
		})
	}
}

// findGap returns the gap in the leaf set where a joiner helps most.
func (o *Overlay) findGap() *wire.Gap {
	first, last := o.self, o.self
	if !o.whole() {
		first, last = o.leafs.Span()
	}
	points := append(o.LeafSet(), o.self)
	for _, r := range o.reserved {
		taken := func(peer guid.ID) bool { return peer.Distance(r.Middle).Less(r.Width.Half().Half()) }
		if !slices.ContainsFunc(o.leafs.Members(), taken) && !taken(o.self) {
			points = append(points, r.Middle)
		}
	}
	points = slices.Concat([]guid.ID{first}, leafset.New(first, len(points)+2, points...).Members(), []guid.ID{first})
	if last != first {
		points = points[:slices.Index(points, last)+1]
	}
	i, need := neediest(points)
	width := points[i+1].Sub(points[i])
	if width.IsZero() {
		width = guid.ID{Hi: math.MaxUint64, Lo: math.MaxUint64} // A lone peer's gap is the whole ring.
	}
	return &wire.Gap{Middle: points[i].Add(width.Half()), Width: width, Need: uint64(need * (1 << 62))}
}

// takeGap reserves a gap at all peers that might offer it to another joiner.
func (o *Overlay) takeGap() *wire.Gap {
	gap := o.findGap()
	m := &wire.Reserve{Middle: gap.Middle, Width: gap.Width}
	o.reserve(m)
	if !o.outside() {
		for _, peer := range o.leafs.Members() {
			o.net.Send(peer, m)
		}
	}
	return gap
}

// neediest returns the index of the point after which a joiner helps most. A
// peer holds replicas for three gaps on either side, so a gap counts by its own
// width and by the load of the fullest peer that splitting it would relieve.
func neediest(points []guid.ID) (best int, most float64) {
	gaps := make([]float64, len(points)-1)
	for i := range gaps {
		gaps[i] = points[i+1].Sub(points[i]).Fraction()
	}
	run := min(6, len(gaps))
	for first := range len(gaps) - run + 1 {
		var load float64
		for _, gap := range gaps[first : first+run] {
			load += gap / float64(run)
		}
		for i := first; i < first+run; i++ {
			if need := gaps[i] + 2*load; need > most {
				best, most = i, need
			}
		}
	}
	return best, most
}

func (o *Overlay) reserve(m *wire.Reserve) {
	if len(o.reserved) == maxReserved {
		o.reserved = slices.Delete(o.reserved, 0, 1)
	}
	o.reserved = append(o.reserved, reservation{*m, o.net.Now()})
}

func (o *Overlay) expireReservations() {
	for len(o.reserved) > 0 && o.since(o.reserved[0].at) > reserveFor {
		if o.reserved = o.reserved[1:]; len(o.reserved) == 0 {
			o.reserved = nil
		}
	}
}
