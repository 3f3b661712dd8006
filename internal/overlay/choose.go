package overlay

import (
	"cmp"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// A joiner offers a number of GUIDs, and the admitting peer picks the one that evens out
// the load most. That costs the same in a ring of any size, where drawing keys until one
// hits a given gap takes as many draws as there are peers.

const (
	// rated is how many GUIDs of an offer are rated at once, in a ring that is larger than
	// a leaf set.
	rated = 16
	// Bids end after so many, or after so many heartbeats.
	maxBids = 24
	bidFor  = 8
	// Each bid lowers the bar by one part in barDrop.
	barDrop = 30
)

// rating is a GUID, and how much a peer there is needed.
type rating struct {
	id   guid.ID
	need uint64
}

func byNeed(a, b rating) int { return cmp.Compare(b.need, a.need) }

// Choose picks one of the GUIDs that a joiner offers, of which there must be some. Joiners
// under way count as peers, so that they do not crowd into one place. It answers within
// twelve heartbeats.
func (o *Overlay) Choose(offer []guid.ID, done func(guid.ID)) {
	if o.whole() || o.outside() {
		ratings := make([]rating, len(offer))
		for i, id := range offer {
			ratings[i] = rating{id, o.need(id)}
		}
		best := slices.MinFunc(ratings, byNeed).id
		o.reserveAround(best)
		o.later(func() { done(best) })
		return
	}
	var questions []wire.Route
	for _, id := range offer[:min(len(offer), rated)] {
		questions = append(questions, wire.Route{Key: id, Purpose: wire.RouteRate})
	}
	deadline := o.net.Now() + bidFor*o.cfg.Heartbeat
	o.askRoots(questions, func(ratings []rating) {
		if len(ratings) < 2 {
			done(offer[0])
			return
		}
		slices.SortStableFunc(ratings, byNeed)
		turns := append([]guid.ID{ratings[0].id}, offer[len(questions):]...)
		o.bid(turns[:min(len(turns), maxBids)], ratings[1].need, deadline, done)
	})
}

// bid has the root of the first GUID reserve it, if it is still needed that much. If not,
// many peers are joining. They have taken the other well-rated places too, so the next
// turns go to unrated ones, each with a lower bar.
func (o *Overlay) bid(turns []guid.ID, least uint64, deadline time.Duration, done func(guid.ID)) {
	if len(turns) == 1 || o.net.Now() > deadline {
		least = 0
	}
	question := wire.Route{Key: turns[0], Purpose: wire.RouteRate, Payload: &wire.Bid{Least: least}}
	o.askRoots([]wire.Route{question}, func(answers []rating) {
		if len(answers) == 0 || answers[0].need >= least {
			done(turns[0])
		} else {
			o.bid(turns[1:], least-least/barDrop, deadline, done)
		}
	})
}

// askRoots passes on the ratings that come in time.
func (o *Overlay) askRoots(questions []wire.Route, done func([]rating)) {
	var ratings []rating
	// Of many, the last few would take far longer than the rest.
	awaited := len(questions) - len(questions)/8
	deadline := o.net.After(2*o.cfg.Heartbeat, func() {
		awaited = 0
		done(ratings)
	})
	for _, q := range questions {
		o.request(q, func(_ guid.ID, m *wire.Arrived) {
			if m == nil || awaited == 0 {
				return
			}
			ratings = append(ratings, rating{q.Key, m.Need})
			awaited--
			if awaited == 0 {
				deadline.Stop()
				done(ratings)
			}
		})
	}
}

// rate runs at the root of an offered GUID.
func (o *Overlay) rate(m wire.Route) uint64 {
	need := o.need(m.Key)
	if bid, ok := m.Payload.(*wire.Bid); ok && need >= bid.Least {
		o.reserveAround(m.Key)
	}
	return need
}

const (
	// reserveFor is time enough for a joiner to start and join.
	reserveFor  = 10 * time.Second
	maxReserved = 256
)

// reservation is a place that a joiner is about to take.
type reservation struct {
	id guid.ID
	at time.Duration
}

// reserveAround tells of a joiner all peers that might rate a place beside it.
func (o *Overlay) reserveAround(id guid.ID) {
	o.reserve(id)
	if o.outside() {
		return
	}
	m := &wire.Reserve{Joiner: id}
	for _, peer := range o.leafs.Members() {
		o.net.Send(peer, m)
	}
}

func (o *Overlay) reserve(id guid.ID) {
	if len(o.reserved) == maxReserved {
		o.reserved = slices.Delete(o.reserved, 0, 1)
	}
	o.reserved = append(o.reserved, reservation{id, o.net.Now()})
}

// shareReservations tells a joiner of the others under way, since it will soon rate places itself.
func (o *Overlay) shareReservations(joiner guid.ID) {
	for _, r := range o.reserved {
		if r.id != joiner {
			o.net.Send(joiner, &wire.Reserve{Joiner: r.id})
		}
	}
}

func (o *Overlay) expireReservations() {
	o.reserved = slices.DeleteFunc(o.reserved, func(r reservation) bool {
		return o.since(r.at) > reserveFor || o.leafs.Has(r.id) || !o.covers(r.id)
	})
	if len(o.reserved) == 0 {
		o.reserved = nil
	}
}
