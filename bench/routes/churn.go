package routes

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// warmUp is how long churn runs before it is measured, so that tables are as
// stale as they will get.
const warmUp = time.Minute

// ChurnResult describes routing while peers crash in silence and are replaced.
type ChurnResult struct {
	Nodes      int     `json:"nodes"`
	MedianLife float64 `json:"median_life_seconds"`
	Crashes    int     `json:"crashes"`
	Lookups    int     `json:"lookups"`
	// Lost counts lookups that never arrived, even if the asking peer crashed.
	Lost int `json:"lost"`
	// Misrouted counts those that reached a peer that was not then the ready root.
	Misrouted int `json:"misrouted"`
	// The time to the root: its median, and its 99th percentile.
	MedianMillis float64 `json:"median_ms"`
	P99Millis    float64 `json:"p99_ms"`
	// Upkeep is in bytes per second and peer, joins included.
	Upkeep float64 `json:"upkeep_bytes_per_second"`
}

var errAllCrashed = errors.New("all ready peers crashed before others could join: give more peers or a longer life")

// churn crashes peers and replaces them, until it is stopped.
type churn struct {
	crashes int
	stopped bool
}

// startChurn gives each peer an exponential lifetime. started is told of each replacement.
func (r *ring) startChurn(medianLife time.Duration, started func(*peer)) *churn {
	c := &churn{}
	var doom func(p *peer)
	doom = func(p *peer) {
		life := min(r.Rand().ExpFloat64()/math.Ln2*float64(medianLife), math.MaxInt64/2)
		r.After(time.Duration(life), func() {
			if c.stopped {
				return
			}
			c.crashes++
			r.crash(p)
			if len(r.ready) > 0 {
				r.join(func(p *peer) {
					started(p)
					doom(p)
				})
			}
		})
	}
	for _, p := range r.ready {
		doom(p)
	}
	return c
}

// Churn spreads lookups from random ready peers over the duration, under churn.
func Churn(ctx context.Context, spec Ring, medianLife, duration time.Duration, lookups int) (ChurnResult, error) {
	r, err := grow(ctx, spec)
	if err != nil {
		return ChurnResult{}, err
	}
	res := ChurnResult{Nodes: r.Nodes, MedianLife: medianLife.Seconds(), Lookups: lookups}
	churn := r.startChurn(medianLife, func(*peer) {})

	sent, misrouted := map[guid.ID]time.Duration{}, map[guid.ID]bool{}
	var took []time.Duration
	r.onDeliver = func(p *peer, key guid.ID) {
		if p != r.root(key) {
			misrouted[key] = true
		}
		if at, ok := sent[key]; ok {
			took = append(took, r.Now()-at)
			delete(sent, key)
		}
	}
	bar := progress.New(r.Progress, "churning", lookups)
	defer bar.Done()
	r.pass(warmUp)
	churn.crashes = 0
	t := r.meter(func() {
		for i := 0; i < lookups && len(r.ready) > 0 && ctx.Err() == nil; i++ {
			key := guid.Random(r.Rand())
			sent[key] = r.Now()
			r.pick().Route(key, &wire.Parcel{})
			r.pass(duration / time.Duration(lookups))
			bar.Set(i)
		}
	})
	crashes := churn.crashes
	r.await(func() bool { return len(sent) == 0 })
	if len(r.ready) == 0 {
		return res, errAllCrashed
	}
	res.Crashes, res.Lost, res.Misrouted = crashes, len(sent), len(misrouted)
	res.MedianMillis, res.P99Millis = percentile(took, 50), percentile(took, 99)
	res.Upkeep = ratio(float64(t.upkeep), duration.Seconds()*float64(r.Nodes))
	return res, ctx.Err()
}
