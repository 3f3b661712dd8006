package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/leafset"
)

// near is how many members on each side enter and leave the leaf set only on
// this peer's own evidence. They decide which keys are its own, and share its
// arcs. For the others, the word of the dead peer's neighbour is enough,
// but in a ring so small that checking everything costs little.
const near = 2

func (o *Overlay) far(peer guid.ID) bool { return o.leafs.Between(peer) >= near && !o.whole() }

// member is what a peer knows of one in its leaf set.
type member struct {
	heard, rtt time.Duration
	// jitter is the mean distance of a round trip from rtt.
	jitter time.Duration
	// offset is the member's clock less ours, plus the delay, at its last Beat.
	offset time.Duration
}

// member returns nil for a peer outside the leaf set. The result is valid until
// the leaf set changes.
func (o *Overlay) member(peer guid.ID) *member {
	if i, found := o.leafs.Index(peer); found {
		return &o.members[i]
	}
	return nil
}

// enter makes a peer a member, if the leaf set wants it.
func (o *Overlay) enter(peer guid.ID) {
	o.unlose(peer)
	rtt := o.rtt(peer)
	o.table.Offer(peer, rtt)
	i, _ := o.leafs.Index(peer)
	displaced, added := o.leafs.Add(peer)
	if !added {
		o.pulse.crowded = o.pulse.crowded || !o.leafs.Has(peer)
		return
	}
	o.members = slices.Insert(o.members, i, member{heard: o.net.Now(), rtt: rtt})
	if !displaced.IsZero() {
		o.pulse.crowded = true
		o.endProbe(displaced)
		o.members = slices.Delete(o.members, o.cfg.LeafSet/2, o.cfg.LeafSet/2+1)
	}
	o.leafsChanged(Joined, peer)
}

// remove takes a peer out of everything, and tells the application why.
func (o *Overlay) remove(peer guid.ID, why Kind) {
	o.hoped = nil
	o.dropProbe(peer)
	o.dropHint(peer)
	if i, found := o.leafs.Index(peer); found {
		o.leafs.Remove(peer)
		o.members = slices.Delete(o.members, i, i+1)
		o.leafsChanged(why, peer)
		o.mourn()
		// In a small ring, a member may be all that is left for its slot.
		for i, other := range o.leafs.Members() {
			o.table.Offer(other, o.members[i].rtt)
		}
	}
	if peer == o.door.admitted {
		o.reopen()
	}
	o.reroute(peer)
	o.abandon(peer)
}

func (o *Overlay) leafsChanged(why Kind, peer guid.ID) {
	o.pulse.changedAt, o.leafsUntold = o.net.Now(), true
	o.emit(why, peer)
}

// consider greets the peers, heard of from another, that belong in the leaf set.
func (o *Overlay) consider(peers []guid.ID) {
	var fresh []guid.ID
	for _, peer := range peers {
		if (o.hoped == nil || o.hoped.Wants(peer)) && o.leafs.Wants(peer) && o.probes[peer] == nil && !o.shuns(peer) && !o.justLost(peer) {
			fresh = append(fresh, peer)
		}
	}
	if len(fresh) == 0 {
		return
	}
	// Counting the peers already greeted keeps a joiner from greeting too many.
	all := slices.Concat(fresh, o.leafs.Members())
	for peer := range o.probes {
		all = append(all, peer)
	}
	o.hoped = leafset.New(o.self, o.cfg.LeafSet, all...)
	for _, peer := range fresh {
		if o.hoped.Has(peer) {
			o.greet(peer)
		}
	}
}

// notice greets a live peer of the ring that is missing from the leaf set.
func (o *Overlay) notice(peer guid.ID) bool {
	missing := o.leafs.Wants(peer) && o.covers(peer)
	if missing && o.phase != knocking {
		o.greet(peer)
	}
	return missing
}

func (o *Overlay) sendGreet(peer guid.ID) {
	o.net.Send(peer, &wire.Greet{Sent: o.net.Now(), Guest: o.outside(), Missed: o.findLost(peer) != nil})
}

// greetAll reclaims this peer's place after others may have given it up.
func (o *Overlay) greetAll() {
	if o.phase != ready || o.net.Now() < o.pulse.greetAllAfter {
		return
	}
	o.pulse.greetAllAfter = o.net.Now() + 2*o.cfg.Heartbeat
	for _, peer := range o.leafs.Members() {
		o.greet(peer)
	}
}

func (o *Overlay) onGreet(from guid.ID, m *wire.Greet) {
	if o.phase == knocking {
		return
	}
	// The list from before the sender enters still has the member that it displaces.
	o.net.Send(from, &wire.Greeting{Echo: m.Sent, LeafSet: o.leafs.Members()})
	if m.Guest {
		return
	}
	if m.Missed && o.leafs.Has(from) {
		o.greetAll()
	}
	if o.leafs.Len() == 0 {
		o.greet(from) // for its leaf set
	}
	o.enter(from)
	o.progress()
}

func (o *Overlay) onGreeting(from guid.ID, m *wire.Greeting) {
	if o.phase == knocking && !o.cfg.Guest {
		return
	}
	// A peer that was alone may have met one that is far from its place.
	if o.leafs.Len() == 0 && len(m.LeafSet) >= o.cfg.LeafSet && (o.phase != greeting || o.door.host.IsZero()) {
		o.seekPlace(from)
	}
	stranger := !o.leafs.Has(from)
	o.endProbe(from)
	o.enter(from)
	o.sample(from, m.Echo)
	if o.outside() {
		o.compare(from, m.LeafSet)
	} else {
		o.consider(m.LeafSet)
	}
	if o.phase == ready && stranger && o.leafs.Has(from) {
		o.meet(from)
	} else if o.cfg.Guest && o.phase == knocking {
		o.becomeReady()
	}
	o.progress()
}

// compare checks every difference between a member's leaf set and this one, so
// that leaf sets mend whatever news was lost.
func (o *Overlay) compare(from guid.ID, peers []guid.ID) {
	o.consider(peers)
	theirs := leafset.New(from, o.cfg.LeafSet, peers...)
	for _, peer := range o.leafs.Members() {
		if peer != from && theirs.Wants(peer) && (theirs.Full() || theirs.Covers(peer) || o.whole()) {
			o.check(peer)
		}
	}
	if theirs.Full() {
		o.pulse.crowded = slices.ContainsFunc(peers, func(p guid.ID) bool { return p != o.self && !o.leafs.Has(p) })
	}
}

// announce tells the leaf set that a peer is gone.
func (o *Overlay) announce(gone guid.ID) {
	m := &wire.Gone{Peer: gone, LeafSet: o.leafs.Members()}
	for _, peer := range m.LeafSet {
		o.net.Send(peer, m)
	}
}

// second completes the successor's announcement. The successor does not know
// the dead peer's farthest member on this side, and these two need each other.
func (o *Overlay) second(gone guid.ID) {
	members, farthest := o.leafs.Members(), o.cfg.LeafSet/2-1
	if len(members) < o.cfg.LeafSet || farthest == 0 {
		return
	}
	m := &wire.Gone{Peer: gone, LeafSet: members}
	o.net.Send(members[0], m)
	o.net.Send(members[len(members)-farthest], m)
}

func (o *Overlay) onGone(from guid.ID, m *wire.Gone) {
	peer := m.Peer
	if l := o.findLost(peer); l != nil && !l.announced {
		l.announced = true
		defer o.second(peer)
	}
	// A sender outside the leaf set may itself be the one that was cut off.
	trusted := o.leafs.Has(from) && o.phase == ready
	switch {
	case peer == from:
		o.lose(peer, o.whole())
		o.remove(peer, Departed)
	case !o.leafs.Has(peer):
	case !trusted || !o.far(peer) || o.since(o.member(peer).heard) < o.cfg.Heartbeat:
		o.confirm(peer, m.LeafSet)
		return
	default:
		o.lose(peer, o.whole())
		o.remove(peer, Dead)
	}
	if trusted {
		o.refill(m.LeafSet)
	}
	o.progress()
}

// refill fills the far ends of the leaf set from a member's, without a message.
func (o *Overlay) refill(peers []guid.ID) {
	if o.leafs.Full() && o.balanced() {
		return
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(p guid.ID) bool { return o.shuns(p) || o.findLost(p) != nil })
	hoped := leafset.New(o.self, o.cfg.LeafSet, append(peers, o.leafs.Members()...)...)
	for _, peer := range hoped.Members() {
		switch {
		case o.leafs.Has(peer):
		case hoped.Between(peer) < near || o.whole():
			o.greet(peer)
		default:
			o.enter(peer)
		}
	}
}

// balanced reports whether a full leaf set has as many members on each side.
func (o *Overlay) balanced() bool {
	_, last := o.leafs.Span()
	return last == o.leafs.Members()[o.cfg.LeafSet/2-1]
}
