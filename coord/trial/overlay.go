package trial

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/pastry"
	"github.com/kringle/kringle/guid"
)

func broadcast() Algorithm {
	return Algorithm{
		Name: "broadcast", Summary: "the ring's own broadcast, down the prefix table", Cost: "n-1 messages, n-1 echoes",
		Topology: coord.Complete, BearsCrashes: true, FIFO: true, onOverlay: true, starts: oneStarts, judge: judgeBroadcast,
		process: func(_ *Plan, at coord.Place) coord.Process { return &pastry.Broadcast{Place: at} },
	}
}

func judgeBroadcast(v *verdict) {
	times, first := map[guid.ID]int{}, map[guid.ID]event{}
	var twice []guid.ID
	for _, e := range v.outcomes(pastry.Reached) {
		if times[e.by]++; times[e.by] == 1 {
			first[e.by] = e
		} else {
			twice = append(twice, e.by)
		}
	}
	v.check("no process gets it twice", len(twice) == 0, "%s did", coord.Names(twice))
	initiator := v.plan.initiator()
	end, ended := v.last(initiator, pastry.Ended)
	if !ended && slices.Contains(v.crashed, initiator) {
		v.note("the initiator crashed, so nobody learns how far the broadcast got")
		return
	}
	v.check("the initiator learns of the end", ended, "it never did")
	unreached := strings.Fields(end.Text)
	missed := slices.DeleteFunc(slices.Clone(v.live), func(id guid.ID) bool {
		e, reached := first[id]
		return reached && e.At <= end.At || slices.ContainsFunc(unreached, func(prefix string) bool {
			return strings.HasPrefix(id.String(), strings.TrimSuffix(prefix, "*"))
		})
	})
	v.check("by then each live process has it, or its prefix is named", len(missed) == 0, "%s had not", coord.Names(missed))
	if len(unreached) > 0 {
		v.note("prefixes not reached: %s", end.Text)
	}
	v.note("%d of %d processes replied", end.Value, v.Nodes)
	if !v.faulty {
		v.check("without faults, all reply", int(end.Value) == v.Nodes && len(unreached) == 0, "only %d did", end.Value)
		v.exactly("broadcast messages", v.Messages[pastry.Spread], v.Nodes-1, "n-1")
		v.exactly("echo messages", v.Messages[pastry.Echo], v.Nodes-1, "n-1")
	}
}

func coordinator() Algorithm {
	return Algorithm{
		Name: "coordinator", Summary: "no election: look up the highest GUID, as the ring does", Cost: "O(log n) messages",
		Topology: coord.Complete, BearsCrashes: true, FIFO: true, onOverlay: true, starts: someStart,
		process: func(_ *Plan, at coord.Place) coord.Process { return &pastry.Coordinator{Place: at} },
		judge: func(v *verdict) {
			askers := slices.DeleteFunc(slices.Clone(v.live), func(id guid.ID) bool { return !v.plan.initiators[id] })
			v.highestWins(askers)
			if digits := (bits.Len(uint(v.Nodes-1)) + 3) / 4; !v.faulty && !v.plan.Live {
				asking := v.Messages["route"] + v.Messages["hopack"] + v.Messages["arrived"] + v.Messages[pastry.Answer]
				v.atMost("lookup messages", asking, len(askers)*(2*(digits+1)+2), "2 a hop + 2, for ⌈log₁₆ n⌉+1 hops, for each that asks")
			}
		},
	}
}
