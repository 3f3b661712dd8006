package arc

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

// Outage is an arc that has no majority among the live peers.
type Outage struct {
	Arc wire.Arc
	// Missing are the peers of the voters that take no part, be they down or without a
	// working replica. It is empty if no live peer knows them.
	Missing []guid.ID
	// Lost says that starting the peers that are down would not bring a majority back.
	Lost bool
	// Holder has the best surviving copy, or is zero if there is none.
	Holder  guid.ID
	Revival wire.Revival
}

type heldCopy struct {
	wire.Copy
	holder guid.ID
}

// Survey finds the outages, given the copies of all live peers.
func Survey(copies map[guid.ID][]wire.Copy) []Outage {
	var all []heldCopy
	for _, id := range slices.SortedFunc(maps.Keys(copies), guid.ID.Compare) {
		for _, c := range copies[id] {
			all = append(all, heldCopy{c, id})
		}
	}
	down := func(id guid.ID) bool {
		_, answered := copies[id]
		return !answered
	}
	return survey(wire.Arc{}, all, down)
}

// survey halves a range until it is one arc, by the newest descriptors.
func survey(a wire.Arc, all []heldCopy, down func(guid.ID) bool) []Outage {
	var overlapping, covering []heldCopy
	var newest *wire.Descriptor
	for i, c := range all {
		d := &all[i].Descriptor
		if !d.Arc.Overlaps(a) {
			continue
		}
		overlapping = append(overlapping, c)
		if d.Arc.Bits > a.Bits {
			continue
		}
		covering = append(covering, c)
		if newest == nil || d.Newer(newest) {
			newest = d
		}
	}
	showsSplit := func(c heldCopy) bool { return newest == nil || c.Descriptor.Newer(newest) }
	if a.Bits < placement.FoundingBits || slices.ContainsFunc(overlapping, showsSplit) {
		halves := a.Halves()
		return append(survey(halves[0], overlapping, down), survey(halves[1], overlapping, down)...)
	}
	if newest == nil {
		return []Outage{{Arc: a, Revival: wire.Revival{Arc: a, Empty: true}}}
	}
	return judge(a, newest, covering, down)
}

// judge returns an arc's outage, if it has one.
func judge(a wire.Arc, newest *wire.Descriptor, copies []heldCopy, down func(guid.ID) bool) []Outage {
	votes := func(m wire.Member) bool {
		return slices.ContainsFunc(copies, func(c heldCopy) bool {
			return c.holder == m.Peer && c.ID == m.ID && !c.Retired && !c.Halted && c.Descriptor.Generation == newest.Generation
		})
	}
	// A blank replica can vote, but only one with data can lead.
	filled := slices.DeleteFunc(slices.Clone(copies), func(c heldCopy) bool { return c.Blank })
	canLead := func(c heldCopy) bool {
		m, ok := newest.Members.Get(c.ID)
		return ok && m.Seat != wire.Learner && votes(m)
	}
	if newest.Members.Majority(votes) && slices.ContainsFunc(filled, canLead) {
		return nil
	}
	o := Outage{Arc: a, Revival: wire.Revival{Arc: a, Above: newest.Generation, Empty: len(filled) == 0}}
	o.Lost = !newest.Members.Majority(func(m wire.Member) bool { return votes(m) || down(m.Peer) })
	for _, m := range newest.Members {
		if m.Seat != wire.Learner && !votes(m) {
			o.Missing = append(o.Missing, m.Peer)
		}
	}
	if len(filled) > 0 {
		o.Holder = slices.MaxFunc(filled, func(a, b heldCopy) int { return compareFreshness(a.Copy, b.Copy) }).holder
	}
	return []Outage{o}
}

// compareFreshness orders copies by how much of the arc's history they have.
func compareFreshness(a, b wire.Copy) int {
	// Records without a header have no term, and are the last resort in their generation.
	return cmp.Or(
		cmp.Compare(a.Descriptor.Generation, b.Descriptor.Generation),
		cmp.Compare(min(a.Last.Term, 1), min(b.Last.Term, 1)),
		cmp.Compare(a.Descriptor.Arc.Bits, b.Descriptor.Arc.Bits),
		cmp.Compare(a.Last.Term, b.Last.Term),
		cmp.Compare(a.Last.Index, b.Last.Index))
}
