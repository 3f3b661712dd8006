package overlay

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/routing"
)

// A peer remembers the last two peers of each route that it starts. The root
// takes its own keys in one hop from then on. The peer before it takes a whole
// leaf set's keys in two, and is usually close by: the table's early hops are
// short, and only the last one may cross the world.

// learn asks the peers at the end of a route what they could be used for.
func (o *Overlay) learn(key, root, via guid.ID) {
	if o.cfg.Remember < 0 || o.covers(key) {
		return
	}
	for _, peer := range []guid.ID{via, root} {
		known := o.memory.Find(peer)
		if !o.shuns(peer) && (known == nil || known.Own.Has(key) != (peer == root)) {
			o.net.Send(peer, &wire.ReachAsk{Sent: o.net.Now()})
		}
	}
}

func (o *Overlay) onReachAsk(from guid.ID, m *wire.ReachAsk) {
	members := o.leafs.Members()
	if len(members) == 0 {
		return
	}
	before, after := members[len(members)-1], members[0]
	first, last := o.leafs.Span()
	o.net.Send(from, &wire.Reach{
		Echo:     m.Sent,
		OwnFirst: o.self.Sub(o.self.Sub(before).Half()).Hi, OwnLast: o.self.Add(after.Sub(o.self).Half()).Hi,
		SpanFirst: first.Hi, SpanLast: last.Hi,
	})
}

func (o *Overlay) onReach(from guid.ID, m *wire.Reach) {
	rtt := o.since(m.Echo)
	if rtt < 0 || rtt > maxRTT {
		return
	}
	o.memory.Add(routing.Acquaintance{
		Entry: routing.Entry{Peer: from, RTT: rtt},
		Own:   routing.Stretch{First: m.OwnFirst, Last: m.OwnLast},
		Span:  routing.Stretch{First: m.SpanFirst, Last: m.SpanLast},
	})
}

// recall returns a remembered peer that is a better next hop than the table's:
// the key's root, else the quickest that has the root in its leaf set, else one
// that is closer to the key. It returns zero if there is none.
func (o *Overlay) recall(table choice) guid.ID {
	if o.memory.Len() == 0 {
		return guid.ID{}
	}
	key := table.key
	var quickest *routing.Acquaintance
	var unlinked guid.ID
	closer, closest := choice{o: o, key: key, except: table.except}, table
	// A detour by a distant peer would save a hop and still lose time.
	slow := o.typicalRTT() * 55 / 100
	for a := range o.memory.Around(key, o.cfg.LeafSet/2) {
		root := a.Own.Has(key)
		switch {
		case !root && a.RTT > slow || !closer.improves(a.Peer):
		case !o.net.Connected(a.Peer):
			if root || unlinked.IsZero() && a.Span.Has(key) {
				unlinked = a.Peer
			}
		case root:
			return a.Peer
		case !a.Span.Has(key):
			closest.offer(a.Peer)
		case quickest == nil || a.RTT < quickest.RTT:
			quickest = a
		}
	}
	// A dial takes longer than the hops that it would save this time.
	if !unlinked.IsZero() && quickest == nil {
		o.net.Dial(unlinked)
	}
	switch {
	case !table.best.IsZero() && table.best.Distance(key).Fraction() < o.leafs.Spacing():
		return guid.ID{} // It may well be the root, and these others are known not to be.
	case quickest != nil:
		return quickest.Peer
	}
	return closest.best
}
