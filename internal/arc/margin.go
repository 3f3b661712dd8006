package arc

import (
	"maps"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Margin is what a ring could lose now, and still serve every key.
type Margin struct {
	// Peers is how many may fail, whichever they are.
	Peers int
	// Stops holds, for each named zone, the number of arcs that would stop without it.
	Stops map[string]int
	// Arcs counts them all.
	Arcs int
	// Voters counts the arcs by their number of voters. Those in the midst of a change are under 0.
	Voters map[int]int
}

// MarginOf judges a ring by the copies and the zones of all live peers.
func MarginOf(copies map[guid.ID][]wire.Copy, zones map[guid.ID]string) Margin {
	descriptors := newestDescriptors(copies)
	margin := Margin{Peers: wire.MaxReplicas / 2, Arcs: len(descriptors), Stops: map[string]int{}, Voters: map[int]int{}}
	if len(Survey(copies)) > 0 {
		margin.Peers = 0
	}
	named := slices.DeleteFunc(slices.Compact(slices.Sorted(maps.Values(zones))), func(zone string) bool { return zone == "" })
	for _, d := range descriptors {
		// One that has no data yet can vote, but would be no copy to go on from.
		works := func(m wire.Member) bool {
			return slices.ContainsFunc(copies[m.Peer], func(c wire.Copy) bool {
				same := c.ID == m.ID && c.Descriptor.Generation == d.Generation && c.Descriptor.Arc.Overlaps(d.Arc)
				return same && !c.Retired && !c.Halted && !c.Blank
			})
		}
		margin.Peers = min(margin.Peers, spareVoters(d.Members, works, wire.Incoming), spareVoters(d.Members, works, wire.Outgoing))
		for _, zone := range named {
			if !d.Members.Majority(func(m wire.Member) bool { return zones[m.Peer] != zone && works(m) }) {
				margin.Stops[zone]++
			}
		}
		if len(d.Peers()) == len(d.Members) && !d.Members.Joint() {
			margin.Voters[len(d.Members)]++
		} else {
			margin.Voters[0]++
		}
	}
	return margin
}

// spareVoters counts the working voters beyond a majority, in one half of a joint configuration.
func spareVoters(members wire.Members, works func(wire.Member) bool, half wire.Seat) int {
	var voters, working int
	for _, m := range members {
		if m.Seat != wire.Voter && m.Seat != half {
			continue
		}
		voters++
		if works(m) {
			working++
		}
	}
	return max(0, working-(voters/2+1))
}

// newestDescriptors returns those of the copies' descriptors that no other supersedes.
func newestDescriptors(copies map[guid.ID][]wire.Copy) map[wire.Arc]*wire.Descriptor {
	all := map[wire.Arc]*wire.Descriptor{}
	for _, held := range copies {
		for i := range held {
			d := &held[i].Descriptor
			if known := all[d.Arc]; known == nil || d.Newer(known) {
				all[d.Arc] = d
			}
		}
	}
	newest := maps.Clone(all)
	for a, d := range all {
		for bits := range a.Bits {
			switch wider := all[wire.ArcOf(a.Prefix, bits)]; {
			case wider == nil:
			case d.Newer(wider):
				delete(newest, wider.Arc)
			default:
				delete(newest, a)
			}
		}
	}
	return newest
}
