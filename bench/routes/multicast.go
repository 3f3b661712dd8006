package routes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/pubsub"
)

// Multicast describes an experiment on channels.
type Multicast struct {
	// Channels are measured one after the other, each with Percent of the peers subscribed.
	Channels, Percent int
	// Then one channel carries a message a second for Duration, while half of the
	// peers crash within MedianLife and are replaced.
	MedianLife, Duration time.Duration
}

// MulticastResult describes channels in a calm ring, and under churn.
type MulticastResult struct {
	Nodes       int `json:"nodes"`
	Subscribers int `json:"subscribers"`
	// FromRoot is a subscriber's delay over its direct delay from the publisher, when
	// that is the channel's root, as in the Scribe paper. FromAnyPeer has other publishers.
	FromRoot    Quantiles `json:"delay_ratio_from_root"`
	FromAnyPeer Quantiles `json:"delay_ratio_from_any_peer"`
	// FanOut is the most children that a peer has in a channel: over the channels,
	// its median and its greatest.
	FanOut    int `json:"fan_out_median"`
	FanOutMax int `json:"fan_out_max"`
	// CalmMissed counts the deliveries that the calm ring failed to make.
	CalmMissed int `json:"calm_missed"`

	MedianLife float64 `json:"median_life_seconds"`
	Crashes    int     `json:"crashes"`
	// Due counts, for each message whose publisher lived to hear its outcome, the
	// peers that had subscribed before it and that lived until the end.
	Due       int `json:"due"`
	Delivered int `json:"delivered"`
	// Untold counts the messages that a root took, and a subscriber missed with no gap after.
	Untold int `json:"missed_without_gap"`
}

// Quantiles are the median and the 90th percentile.
type Quantiles struct {
	Median float64 `json:"median"`
	P90    float64 `json:"p90"`
}

func quantilesOf(values []float64) Quantiles {
	if len(values) == 0 {
		return Quantiles{}
	}
	slices.Sort(values)
	return Quantiles{ratio(values[len(values)/2], 1), ratio(values[len(values)*9/10], 1)}
}

// settle is how long a tree gets to form, or a message to reach all of it.
const settle = 2 * time.Second

// Run grows a ring and measures it.
func (m Multicast) Run(ctx context.Context, spec Ring) (MulticastResult, error) {
	r, err := grow(ctx, spec)
	if err != nil {
		return MulticastResult{}, err
	}
	res := MulticastResult{Nodes: r.Nodes, Subscribers: max(r.Nodes*m.Percent/100, 1), MedianLife: m.MedianLife.Seconds()}
	for _, p := range r.ready {
		p.startScribe()
	}
	m.measureCalm(r, &res)
	err = m.measureChurn(r, &res)
	return res, errors.Join(err, ctx.Err())
}

func (p *peer) startScribe() {
	p.apps.Start(scribe.Name, func(env pastry.Peer) proc.Process {
		p.scribe = scribe.New(env)
		return p.scribe
	})
}

func (m Multicast) measureCalm(r *ring, res *MulticastResult) {
	bar := progress.New(r.Progress, "publishing", m.Channels)
	defer bar.Done()
	var fromRoot, fromAny []float64
	var fanOuts []int
	for i := 0; i < m.Channels && r.ctx.Err() == nil; i++ {
		key := guid.Random(r.Rand())
		arrivals := map[*peer]time.Duration{}
		var cancels []func()
		for _, n := range r.Rand().Perm(r.Nodes)[:res.Subscribers] {
			// No peer is near its limit of channels.
			cancel, _ := r.ready[n].scribe.Subscribe(key, func(e pubsub.Event) {
				if e.Kind == pubsub.Message {
					arrivals[r.ready[n]] = r.Now()
				}
			})
			cancels = append(cancels, cancel)
		}
		ratios := func(from *peer) (ratios []float64) {
			clear(arrivals)
			began := r.Now()
			from.scribe.Publish(key, from.id, nil, func(error) {})
			r.pass(settle)
			res.CalmMissed += res.Subscribers - len(arrivals)
			for p, at := range arrivals {
				if direct := distance(from.node, p.node); direct > 0 {
					ratios = append(ratios, float64(at-began)/float64(direct))
				}
			}
			return ratios
		}
		// A publisher's first message also looks the root up, and is not measured.
		other := r.pick()
		other.scribe.Publish(key, other.id, nil, func(error) {})
		r.pass(settle)
		fromRoot = append(fromRoot, ratios(r.root(key))...)
		fromAny = append(fromAny, ratios(other)...)
		busiest := 0
		for _, p := range r.ready {
			busiest = max(busiest, p.scribe.Children(key))
		}
		fanOuts = append(fanOuts, busiest)
		for _, cancel := range cancels {
			cancel()
		}
		bar.Set(i + 1)
	}
	res.FromRoot, res.FromAnyPeer = quantilesOf(fromRoot), quantilesOf(fromAny)
	if len(fanOuts) > 0 {
		slices.Sort(fanOuts)
		res.FanOut, res.FanOutMax = fanOuts[len(fanOuts)/2], fanOuts[len(fanOuts)-1]
	}
}
