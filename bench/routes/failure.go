package routes

import (
	"context"
	"time"

	"github.com/kringle/kringle/bench/progress"
)

// repairWindow is how long the cost of repair is counted.
const repairWindow = 30 * time.Second

// FailureResult describes routing after many peers crash at once, in silence.
type FailureResult struct {
	Nodes  int `json:"nodes"`
	Failed int `json:"failed"`
	// Lookups start at the moment of the failure, and go on for 30 s.
	Lookups   int `json:"lookups"`
	Lost      int `json:"lost"`
	Misrouted int `json:"misrouted"`
	// Mean hops before, during and after those 30 s.
	Before float64 `json:"mean_before"`
	During float64 `json:"mean_during"`
	After  float64 `json:"mean_after"`
	// Calls counts the probes, greetings and notices per failed peer, beyond
	// those of a calm ring.
	Calls float64 `json:"repair_calls_per_failed_peer"`
	// Wasted counts the hops per failed peer that went to it and timed out.
	Wasted float64 `json:"wasted_hops_per_failed_peer"`
}

// Failure crashes a share of the peers, as the Pastry paper does.
func Failure(ctx context.Context, spec Ring, share float64, lookups int) (FailureResult, error) {
	r, err := grow(ctx, spec)
	if err != nil {
		return FailureResult{}, err
	}
	bar := progress.New(r.Progress, "measuring", 3)
	defer bar.Done()
	res := FailureResult{Nodes: r.Nodes, Failed: min(int(share*float64(r.Nodes)), r.Nodes-1), Lookups: lookups}
	window := func() (*tally, traffic) {
		t := &tally{}
		sent := r.meter(func() {
			for range lookups {
				r.trace(r.pick(), t)
				r.pass(repairWindow / time.Duration(lookups))
			}
		})
		r.await(func() bool { return t.ended == t.asked })
		return t, sent
	}
	before, calm := window()
	bar.Set(1)
	for range res.Failed {
		r.crash(r.pick())
	}
	during, repair := window()
	bar.Set(2)
	after, _ := window()

	res.Before, res.During, res.After = before.mean(), during.mean(), after.mean()
	res.Lost, res.Misrouted = during.lost()+after.lost(), during.misrouted+after.misrouted
	survivors := float64(len(r.ready)) / float64(r.Nodes)
	res.Calls = ratio(float64(repair.calls)-survivors*float64(calm.calls), float64(res.Failed))
	res.Wasted = ratio(repair.wasted, res.Failed)
	return res, ctx.Err()
}
