package routes

import (
	"context"
	"math"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// warmPeers is how many peers make warmLookups each before they are measured.
	warmPeers   = 4
	warmLookups = 20_000
)

// HopsResult describes routing in a calm ring. Hops count every forward from
// the asking peer to the key's root.
type HopsResult struct {
	Nodes   int `json:"nodes"`
	Lookups int `json:"lookups"`
	// Mean, Max and Histogram are for the leaf set and table alone.
	Mean      float64 `json:"mean"`
	Max       int     `json:"max"`
	Histogram []int   `json:"histogram"`
	// WarmMean is for new keys at a peer that has made 20,000 lookups.
	WarmMean  float64 `json:"warm_mean"`
	Misrouted int     `json:"misrouted"`
	Lost      int     `json:"lost"`
	// Entries counts a peer's leaf set and table, and Remembered what a warm one adds.
	Entries    float64 `json:"entries"`
	Remembered float64 `json:"remembered"`
	// Stretch is the distance that lookups travel, over the direct distance.
	Stretch float64 `json:"stretch"`
	// The mean time to the root before, during and after a peer's first 20,000
	// lookups. Each of its new connections costs three round trips.
	ColdMillis     float64 `json:"cold_ms"`
	LearningMillis float64 `json:"learning_ms"`
	WarmMillis     float64 `json:"warm_ms"`
	// Upkeep is in bytes per second and peer.
	Upkeep float64 `json:"upkeep_bytes_per_second"`
	// The seconds from a peer's freezing until the first, and all, of its leaf set know.
	DetectFirst float64 `json:"detect_first_seconds"`
	DetectAll   float64 `json:"detect_all_seconds"`
	// Fullest is the greatest share of replicas on one peer, over the mean.
	Fullest float64 `json:"fullest"`
	// Real is for the caller to fill, from RealHops.
	Real *RealResult `json:"real,omitempty"`
}

// Hops grows a ring and traces that many lookups of random keys, cold and warm.
func Hops(ctx context.Context, spec Ring, lookups int) (HopsResult, error) {
	r, err := grow(ctx, spec)
	if err != nil {
		return HopsResult{}, err
	}
	bar := progress.New(r.Progress, "measuring", 4)
	defer bar.Done()
	res := HopsResult{Nodes: r.Nodes, Lookups: lookups, Fullest: r.fullest()}

	cold := r.traceMany(lookups, time.Millisecond, r.pick)
	res.Mean, res.Max, res.Histogram = cold.mean(), len(cold.histogram)-1, cold.histogram
	res.Stretch = ratio(cold.travelled, cold.direct)
	entries := 0
	for _, p := range r.ready {
		entries += len(p.hints())
	}
	res.Entries = ratio(entries, r.Nodes)
	bar.Set(1)

	res.Upkeep = r.calmUpkeep()
	bar.Set(2)

	var askers []*peer
	for i := range min(warmPeers, r.Nodes) {
		p := r.ready[i*r.Nodes/min(warmPeers, r.Nodes)]
		p.node.CountDials(p.hints()...)
		askers = append(askers, p)
	}
	// The first batch leaves before any answer can be remembered.
	const batch = warmLookups / 10
	res.ColdMillis = r.timeBatches(askers, 1, batch, &res)
	res.LearningMillis = ratio(res.ColdMillis+9*r.timeBatches(askers, 9, batch, &res), 10)
	bar.Set(3)
	warm := r.traceMany(lookups, time.Millisecond, func() *peer { return askers[r.Rand().IntN(len(askers))] })
	for _, p := range askers {
		res.Remembered += ratio(p.Remembered(), len(askers))
	}
	res.WarmMean, res.WarmMillis = warm.mean(), r.timeBatches(askers, 1, batch, &res)
	res.Misrouted += cold.misrouted + warm.misrouted
	res.Lost += cold.lost() + warm.lost()

	res.DetectFirst, res.DetectAll = r.detection()
	return res, ctx.Err()
}

// timeBatches routes batches of messages from each asker, and returns their
// mean milliseconds to the root.
func (r *ring) timeBatches(askers []*peer, batches, size int, res *HopsResult) float64 {
	var total time.Duration
	sent := map[guid.ID]time.Duration{}
	r.onDeliver = func(p *peer, key guid.ID) {
		if at, ok := sent[key]; ok {
			total += r.Now() - at
			delete(sent, key)
		}
		if p != r.root(key) {
			res.Misrouted++
		}
	}
	for range batches {
		for _, p := range askers {
			for range size {
				key := guid.Random(r.Rand())
				sent[key] = r.Now()
				p.Route(key, &wire.Parcel{})
			}
		}
		r.pass(400 * time.Millisecond)
	}
	r.await(func() bool { return len(sent) == 0 })
	res.Lost += len(sent)
	return ratio(total, time.Duration(batches*size*len(askers)-len(sent))*time.Millisecond)
}

// PaperHops is the mean that the Pastry paper reports for a ring of that size,
// or zero for a size that it is not compared at.
func PaperHops(nodes int) float64 {
	return map[int]float64{1_000: 2.48, 10_000: 3.23, 100_000: 3.98}[nodes]
}

func log16(nodes int) float64 { return math.Log2(float64(nodes)) / 4 }
