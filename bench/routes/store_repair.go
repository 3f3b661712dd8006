package routes

import (
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// repairs sums up what follows crashes.
type repairs struct {
	// done voters were replaced, in a time of took altogether.
	done int
	took time.Duration
	// bytes counts the pages of snapshots.
	bytes int
}

// watchRepairs counts from now on.
func (r *ring) watchRepairs() *repairs {
	type crash struct {
		peer guid.ID
		at   time.Duration
	}
	sum, waiting := &repairs{}, map[wire.Arc][]crash{}
	r.onCrash = func(p *peer) {
		for _, c := range p.store.Copies() {
			if d := c.Descriptor; slices.Contains(d.Peers(), p.id) {
				waiting[d.Arc] = append(waiting[d.Arc], crash{p.id, r.Now()})
			}
		}
	}
	r.onArc = func(e arc.Event) {
		waiting[e.Arc] = slices.DeleteFunc(waiting[e.Arc], func(c crash) bool {
			if e.Kind != arc.Moved || slices.Contains(e.Peers, c.peer) {
				return false
			}
			sum.done++
			sum.took += r.Now() - c.at
			return true
		})
	}
	r.Fate = func(_ *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
		if page, ok := m.(*wire.SnapshotPage); ok {
			sum.bytes += len(wire.Append(nil, page))
		}
		return sim.Fate{}
	}
	return sum
}

// stopRate is how often in a second an arc loses its majority, if peers crash for good
// and independently: one voter crashes, and all those that the arc can spare have crashed
// within the time of a repair before it.
func stopRate(replicas int, medianLife, repair float64) float64 {
	crashes := math.Ln2 / medianLife
	down := -math.Expm1(-crashes * repair)
	rate := float64(replicas) * crashes
	for spared := range (replicas - 1) / 2 {
		rate *= down * float64(replicas-1-spared) / float64(spared+1)
	}
	return rate
}
