package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/leafset"
	"github.com/kringle/kringle/routing"
)

// A joiner routes a request to the root of its own GUID, which welcomes one
// joiner at a time with its leaf set. The joiner greets each of those peers,
// and each peer that their answers reveal, and is ready when all have answered
// or proved dead. Of two joiners near each other, the later to greet a common
// neighbour learns of the other, so no two ready peers claim the same keys.

// maxWaiting bounds the joiners queued at one peer. The others ask again.
const maxWaiting = 64

// door is the state of joining, on both sides.
type door struct {
	contacts []guid.ID // through which this peer joins
	knocks   int
	host     guid.ID // who admitted this peer, and waits to hear that it is ready

	admitted   guid.ID
	admittedAt time.Duration
	waiting    []wire.Route
}

// Found starts a new ring.
func (o *Overlay) Found() { o.Resume(nil) }

// Join enters the ring of the contacts, and keeps trying until it is ready.
// Another call changes the contacts.
func (o *Overlay) Join(contacts []guid.ID) {
	o.door.contacts = slices.DeleteFunc(slices.Clone(contacts), o.shuns)
	if o.phase == idle {
		o.start(knocking)
	}
	if o.phase == knocking {
		o.knock()
	} else if o.phase != left {
		o.consider(o.door.contacts)
	}
}

// Resume takes this peer's old place after a restart. If none of the known
// peers answers it becomes ready alone, and merges with them when they return.
func (o *Overlay) Resume(known []guid.ID) {
	known = slices.DeleteFunc(slices.Clone(known), o.shuns)
	if o.cfg.Guest {
		o.Join(known)
		return
	}
	if o.phase == left {
		return
	}
	if o.phase == idle {
		o.start(greeting)
	}
	o.consider(known)
	for _, peer := range slices.Backward(known) {
		if !o.leafs.Has(peer) {
			o.lose(peer, true)
		}
	}
	o.progress()
}

// Leave tells the leaf set that this peer is going. From then on it answers
// nobody, but can still route its own requests.
func (o *Overlay) Leave() {
	if !o.outside() {
		o.announce(o.self)
	}
	o.phase = left
	o.progress()
}

// knock asks the next contact for a way in.
func (o *Overlay) knock() {
	d := &o.door
	switch {
	case len(d.contacts) == 0:
	case o.cfg.Guest:
		// Any answer will do, and it comes over a connection that the guest opened.
		for _, contact := range d.contacts[:min(len(d.contacts), o.cfg.LeafSet)] {
			o.sendGreet(contact)
		}
	default:
		// Three at a time, so that a long list of dead contacts is soon passed.
		for range min(len(d.contacts), 1+min(d.knocks, 2)) {
			o.seekPlace(d.contacts[d.knocks%len(d.contacts)])
			d.knocks++
		}
	}
}

// seekPlace asks the root of this peer's own GUID for a Welcome.
func (o *Overlay) seekPlace(via guid.ID) {
	m := &wire.Route{Key: o.self, Origin: o.self, Purpose: wire.RouteJoin, Sent: o.net.Now(), Hops: 1}
	if o.outside() {
		m.Purpose = wire.RouteVisit
	}
	o.net.Send(via, m)
}

// admit runs at the root of a joiner's GUID.
func (o *Overlay) admit(m wire.Route) {
	d := &o.door
	if d.admitted.IsZero() {
		d.admitted, d.admittedAt = m.Origin, o.net.Now()
	}
	queued := func(w wire.Route) bool { return w.Origin == m.Origin }
	if d.admitted == m.Origin {
		o.warnOfChurn(m.Origin)
		o.shareReservations(m.Origin)
		o.net.Send(m.Origin, &wire.Welcome{LeafSet: o.leafs.Members()})
	} else if len(d.waiting) < maxWaiting && !slices.ContainsFunc(d.waiting, queued) {
		d.waiting = append(d.waiting, m)
	}
}

// reopen routes the waiting joiners again: the last one may now be their root.
func (o *Overlay) reopen() {
	waiting := o.door.waiting
	o.door.admitted, o.door.waiting = guid.ID{}, nil
	for _, m := range waiting {
		o.carry(m, guid.ID{})
	}
}

func (o *Overlay) onWelcome(from guid.ID, m *wire.Welcome) {
	if o.phase == left {
		return
	}
	if o.phase == knocking {
		o.phase = greeting
	}
	o.door.host = from
	o.consider(append(slices.Clip(m.LeafSet), from))
	if o.phase == ready {
		o.meet(from)
		o.startSurvey()
	}
	o.progress()
}

// progress follows every change to the leaf set or the probes.
func (o *Overlay) progress() {
	if o.phase == greeting && (len(o.probes) == 0 || o.greetedEnough()) {
		if o.leafs.Len() == 0 && len(o.door.contacts) > 0 {
			o.phase = knocking // Whoever admitted it is gone. A joiner never founds a ring.
		} else {
			o.becomeReady()
		}
	}
	o.release()
}

func (o *Overlay) becomeReady() {
	o.phase = ready
	o.emit(Ready, guid.ID{})
	for _, peer := range o.leafs.Members() {
		o.meet(peer)
	}
	if host := o.door.host; !host.IsZero() && !o.leafs.Has(host) {
		o.meet(host)
	}
	o.startSurvey()
}

func (o *Overlay) meet(peer guid.ID) {
	if !o.outside() {
		o.net.Send(peer, &wire.Meet{RTT: o.RTT(peer)})
	}
}

func (o *Overlay) onMeet(from guid.ID, m *wire.Meet) {
	if m.RTT > 0 && o.rtt(from) == routing.Unmeasured {
		o.measured(from, m.RTT)
	}
	if from == o.door.admitted {
		o.reopen()
	}
}

// Assume makes the peer ready at once in a ring whose peers all do the same,
// with the leaf set and table that joining would have led to. It sends nothing,
// which suits experiments that count the messages of something else.
func (o *Overlay) Assume(ring []guid.ID) {
	if o.phase != idle {
		return
	}
	o.start(ready)
	o.emit(Ready, guid.ID{})
	for _, peer := range leafset.New(o.self, o.cfg.LeafSet, ring...).Members() {
		o.enter(peer)
	}
	// Each peer starts elsewhere in the list, so that tables differ.
	start := o.net.Rand().IntN(len(ring) + 1)
	for i := range ring {
		o.table.Offer(ring[(start+i)%len(ring)], routing.Unmeasured)
	}
	o.pulse.crowded = len(ring) > o.cfg.LeafSet+1
}
