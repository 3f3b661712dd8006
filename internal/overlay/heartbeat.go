package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Periods, in heartbeats.
const (
	listEvery    = 32 // a Beat carries the leaf set though nothing changed
	refreshEvery = 64 // one row of the table is refreshed
	visitEvery   = 4  // a guest asks a member for its leaf set
	admitFor     = 6  // a joiner may keep others waiting
)

// pulse is the state of the periodic work.
type pulse struct {
	count         int
	at            time.Duration
	changedAt     time.Duration // of the leaf set
	greetAllAfter time.Duration
	// crowded says that the ring has more peers than a full leaf set holds.
	crowded bool
	// watched are the ring neighbours on each side, as of the last tick.
	watched [2]guid.ID
}

func (o *Overlay) start(p phase) {
	o.phase = p
	o.pulse.at = o.net.Now()
	o.pulse.count = o.net.Rand().IntN(refreshEvery)
	o.net.After(o.cfg.Heartbeat, o.tick)
}

func (o *Overlay) tick() {
	if o.phase == left {
		return
	}
	o.net.After(o.cfg.Heartbeat, o.tick)
	p := &o.pulse
	late := o.since(p.at) - o.cfg.Heartbeat
	p.count, p.at = p.count+1, o.net.Now()

	if late > o.cfg.Heartbeat*3/2 {
		o.greetAll() // After so long a pause, others may have buried this peer.
	}
	switch {
	case o.phase == knocking:
		o.knock()
	case o.cfg.Guest:
		o.visit()
	default:
		o.beat(late < o.cfg.Heartbeat/2)
	}
	if o.phase == ready {
		o.tendLost()
		o.mend()
		if p.count%refreshEvery == 0 {
			o.refreshRow()
		}
	}
	if !o.door.admitted.IsZero() && o.since(o.door.admittedAt) > admitFor*o.cfg.Heartbeat {
		o.reopen()
	}
	o.expireReservations()
	o.expireBroadcasts()
	o.release()
}

// beat sends heartbeats to both ring neighbours, and judges their silence.
func (o *Overlay) beat(judge bool) {
	members := o.leafs.Members()
	if len(members) == 0 {
		return
	}
	// The list waits until a change has had time to reach the neighbours too.
	var list []guid.ID
	calm := o.since(o.pulse.changedAt) / o.cfg.Heartbeat
	if calm == 1 || calm == 2 || calm == 6 || o.pulse.count%listEvery == 0 {
		list = members
	}
	for side, peer := range [2]guid.ID{members[0], members[len(members)-1]} {
		if side == 1 && len(members) == 1 {
			break
		}
		m := o.member(peer)
		beat := &wire.Beat{Sent: o.net.Now(), LeafSet: list}
		if o.pulse.watched[side] != peer {
			// A new neighbour has had no reason to send beats so far.
			o.pulse.watched[side], m.offset = peer, 0
			m.heard = max(m.heard, o.net.Now()-o.cfg.Heartbeat/2)
		} else if m.offset != 0 {
			beat.Echo = o.net.Now() + m.offset
		}
		o.net.Send(peer, beat)
		if judge && o.since(m.heard) > o.cfg.Heartbeat*3/2+o.stall(peer) {
			o.Suspect(peer)
			o.lookPast(side)
		}
	}
}

// lookPast checks the members behind suspects, twice as many each time, so that
// a run of dead peers is not found one by one.
func (o *Overlay) lookPast(side int) {
	members := o.LeafSet()
	if side == 1 {
		slices.Reverse(members)
	}
	run := slices.IndexFunc(members, func(peer guid.ID) bool { return o.probes[peer] == nil })
	if run > 1 {
		run *= 3
	}
	for _, peer := range members[:min(2*max(run, 0), len(members))] {
		if o.since(o.member(peer).heard) > 2*o.cfg.Heartbeat {
			o.check(peer)
		}
	}
}

func (o *Overlay) onBeat(from guid.ID, m *wire.Beat) {
	if o.phase == knocking {
		// The ring still counts an earlier run of this peer, so it needs no admission.
		o.phase = greeting
		o.greet(from)
	}
	sender := o.member(from)
	if sender == nil {
		if o.leafs.Wants(from) {
			o.greet(from)
		}
	} else {
		sender.offset = m.Sent - o.net.Now()
		if m.Echo != 0 {
			o.sample(from, m.Echo)
		}
	}
	if sender == nil || o.leafs.Between(from) > 0 {
		// The sender misses a peer between us, or would not be sending beats here.
		if o.since(o.pulse.changedAt) > 2*o.cfg.Heartbeat && o.phase == ready {
			o.net.Send(from, &wire.Greeting{Echo: m.Sent, LeafSet: o.leafs.Members()})
		}
	}
	if len(m.LeafSet) > 0 && o.leafs.Has(from) {
		o.compare(from, m.LeafSet)
	}
}

// visit keeps a guest's view fresh. Nobody sends a guest heartbeats or news.
func (o *Overlay) visit() {
	if members := o.leafs.Members(); len(members) == 0 {
		o.knock()
	} else if o.pulse.count%visitEvery == 0 {
		o.greet(members[o.net.Rand().IntN(len(members))])
	}
}

// mend fills a leaf set that stays short. It asks the farthest member on the
// short side, as Pastry does. Then it turns to the table, for a whole side may
// have died, or the ring has shrunk and the table's other peers are dead.
func (o *Overlay) mend() {
	if o.leafs.Full() && o.balanced() || o.whole() {
		return
	}
	calm := o.since(o.pulse.changedAt) / o.cfg.Heartbeat
	if calm == 2 || calm == 8 {
		end, last := o.leafs.Span()
		if last == o.self || end != o.self && o.leafs.Between(last) < o.leafs.Between(end) {
			end = last
		}
		if end != o.self {
			o.greet(end)
		}
	}
	if calm >= 4 || o.leafs.Len() <= near {
		var peers []guid.ID
		for e := range o.table.All() {
			peers = append(peers, e.Peer)
		}
		o.consider(peers)
	}
}
