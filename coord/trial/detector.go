package trial

import (
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/pastry"
	"github.com/kringle/kringle/guid"
)

const (
	// In a run of the detector, loss and lateness end after stormFor, and the
	// overlay then has recoverFor to mend.
	stormFor   = 10 * time.Second
	recoverFor = 15 * time.Second
)

func detector() Algorithm {
	return Algorithm{
		Name: "detector", Summary: "the ring's own failure detector, with suspicions broadcast", Cost: "2 heartbeats a peer, twice a second",
		Topology: coord.Complete, BearsCrashes: true, onOverlay: true, maxNodes: 1000, judge: judgeDetector,
		process: func(p *Plan, at coord.Place) coord.Process {
			d := &pastry.Detector{Place: at, Watch: 2 * time.Second}
			if p.Loss+p.Late > 0 {
				d.Watch = stormFor + recoverFor
			}
			return d
		},
	}
}

// Calm reports whether the simulator has stopped losing and delaying messages.
func (p *Plan) Calm(now time.Duration) bool { return p.About.Name == "detector" && now >= stormFor }

func judgeDetector(v *verdict) {
	v.Figures = map[string]float64{}
	var unaware, mistaken []guid.ID
	for _, id := range v.live {
		suspects := map[guid.ID]bool{}
		for _, o := range v.record(id).Outcomes {
			if o.Kind == pastry.Suspected || o.Kind == pastry.Cleared {
				suspects[o.ID] = o.Kind == pastry.Suspected
			}
		}
		if slices.ContainsFunc(v.crashed, func(dead guid.ID) bool { return !suspects[dead] }) {
			unaware = append(unaware, id)
		}
		if slices.ContainsFunc(v.live, func(peer guid.ID) bool { return suspects[peer] }) {
			mistaken = append(mistaken, id)
		}
	}
	v.check("strong completeness: all suspect every crashed process", len(unaware) == 0, "%s did not", coord.Names(unaware))
	v.check("eventual accuracy: in the end none suspects a live one", len(mistaken) == 0, "%s still did", coord.Names(mistaken))
	for _, dead := range v.crashed {
		if !v.record(dead).Vanished {
			v.timeToDetect(dead)
		}
	}
	doubts, deaths := v.mistakes(pastry.Doubted), v.mistakes(pastry.Buried)
	v.Figures["false_suspicions"], v.Figures["false_deaths"] = float64(doubts), float64(deaths)
	v.note("live processes were probed on suspicion %d times, and given up for dead %d times", doubts, deaths)
	if v.plan.Loss+v.plan.Late > 0 {
		v.note("messages were lost or late for the first %v", stormFor)
	}
}

// mistakes counts the outcomes of a kind about processes that had not crashed.
func (v *verdict) mistakes(kind string) (count int) {
	for _, e := range v.outcomes(kind) {
		if about := v.record(e.ID); !about.Crashed || e.At < about.Last {
			count++
		}
	}
	return count
}

func (v *verdict) timeToDetect(dead guid.ID) {
	crash := v.record(dead).Last
	// span is from the crash to the first, and to the last, process's first outcome.
	span := func(kind string) (first, last float64) {
		seen := map[guid.ID]bool{}
		for _, e := range v.outcomes(kind) {
			if e.ID == dead && e.At >= crash && !seen[e.by] {
				if last = math.Round(1000*(e.At-crash).Seconds()) / 1000; len(seen) == 0 {
					first = last
				}
				seen[e.by] = true
			}
		}
		return first, last
	}
	first, leafSet := span(pastry.Buried)
	_, all := span(pastry.Suspected)
	for name, seconds := range map[string]float64{"first_knows_s": first, "leaf_set_knows_s": leafSet, "all_know_s": all} {
		v.Figures[name] = max(v.Figures[name], seconds)
	}
	v.note("%s crashed: the first peer knew after %.2f s, its leaf set after %.2f s, and all after %.2f s", coord.Name(dead), first, leafSet, all)
}
