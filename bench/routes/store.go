package routes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

const (
	diskSync = 2 * time.Millisecond
	// settleLimit bounds the wait for a new ring's arcs to split and move.
	settleLimit = 10 * time.Minute
	// idleWindow is a whole number of the store's periods of upkeep.
	idleWindow = 10 * time.Second
	// repairGrace is how long repairs get after the last crash, beyond ReplaceAfter.
	repairGrace = 15 * time.Second
)

// Store describes an experiment on whole peers, which crash for good and are replaced.
type Store struct {
	Replicas     int
	ReplaceAfter time.Duration
	// KeysPerPeer keys of valueSize bytes are put first.
	KeysPerPeer int
	// Operations, half gets and half puts, are spread over Duration.
	Operations int
	Duration   time.Duration
}

// StoreResult describes the store at one median life.
type StoreResult struct {
	Nodes        int     `json:"nodes"`
	Replicas     int     `json:"replicas"`
	ReplaceAfter float64 `json:"replace_after_seconds"`
	MedianLife   float64 `json:"median_life_seconds"`
	Crashes      int     `json:"crashes"`
	// Operations leaves out those whose asking peer crashed before they ended.
	Operations int `json:"operations"`
	Served     int `json:"served"`
	// Wrong counts the gets that missed an acknowledged put.
	Wrong        int     `json:"wrong"`
	MedianMillis float64 `json:"median_ms"`
	P99Millis    float64 `json:"p99_ms"`
	Keys         int     `json:"keys"`
	// Stopped counts the keys that need `peer recover`, and Lost those of them with no copy left.
	Stopped int `json:"keys_stopped"`
	Lost    int `json:"keys_lost"`
	// Repair is the mean time from a crash until an arc has another voter, in seconds.
	Repair float64 `json:"repair_seconds"`
	// Expected is the number of stopped keys that StoppedPerDay predicts for this run.
	Expected float64 `json:"keys_stopped_expected"`
	// StoppedPerDay is the share of keys that would stop in a day. It is calculated from Repair.
	StoppedPerDay float64 `json:"share_stopped_per_day"`
	// Moved is the bytes of snapshots for each crash and the join that replaces it, and Held
	// the bytes of a peer's replicas.
	Moved float64 `json:"bytes_moved_per_replacement"`
	Held  float64 `json:"bytes_held_per_peer"`
	Idle
}

// Idle is what a peer sends in a second, in a calm ring without requests.
type Idle struct {
	Messages float64 `json:"idle_messages_per_second"`
	Bytes    float64 `json:"idle_bytes_per_second"`
	// Busiest is the messages of the peer that sent most.
	Busiest float64 `json:"idle_messages_at_busiest"`
}

// startWhole gives a peer an overlay and a store.
func (r *ring) startWhole(p *peer) {
	config := core.Config{Overlay: r.config, Arcs: *r.arcs, OnOverlay: p.Event}
	config.Arcs.OnEvent = func(e arc.Event) { r.onArc(e) }
	whole, err := core.New(p.node, simring.NewDisk(p.node, diskSync), config)
	if err != nil {
		panic(err) // an empty disk has nothing to misread
	}
	p.Overlay, p.store = whole.Overlay, whole.Arcs
	p.node.Run(whole)
}

// Run measures each of the median lives. It takes the longest first, and grows a new
// ring only when keys have stopped in the last one.
func (s Store) Run(ctx context.Context, spec Ring, lives []time.Duration) (results []StoreResult, err error) {
	var w *workload
	var idle Idle
	for _, life := range slices.Backward(slices.Sorted(slices.Values(lives))) {
		if w == nil {
			if w, err = s.prepare(ctx, spec); err != nil {
				return nil, err
			}
			idle = w.idle()
		}
		res, err := s.churn(w, life)
		if err != nil {
			return nil, err
		}
		res.Idle = idle
		results = slices.Insert(results, 0, res)
		if !w.settled() {
			w = nil
		}
	}
	return results, nil
}

func (s Store) prepare(ctx context.Context, spec Ring) (*workload, error) {
	spec.arcs = &arc.Config{Replicas: s.Replicas, ReplaceAfter: s.ReplaceAfter}
	r, err := grow(ctx, spec)
	if err != nil {
		return nil, err
	}
	for end := r.Now() + settleLimit; !r.settled(); r.pass(time.Second) {
		if r.Now() > end || ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), fmt.Errorf("the new ring did not settle: %s", r.unsettled()))
		}
	}
	return fill(r, s.KeysPerPeer*r.Nodes)
}

func (r *ring) settled() bool { return r.unsettled() == "" && len(arc.Survey(r.copies())) == 0 }

func (r *ring) unsettled() string {
	for _, p := range r.ready {
		if why := p.store.Unsettled(); why != "" {
			return fmt.Sprintf("at peer %s, %s", p.id.Short(), why)
		}
	}
	return ""
}

func (r *ring) copies() map[guid.ID][]wire.Copy {
	copies := map[guid.ID][]wire.Copy{}
	for _, p := range r.ready {
		copies[p.id] = p.store.Copies()
	}
	return copies
}

// idle waits until the arcs sleep, and counts all that is sent.
func (r *ring) idle() Idle {
	r.pass(2 * time.Second)
	sent, messages, bytes, most := map[*sim.Node]int{}, 0, 0, 0
	r.Fate = func(from *sim.Node, _ guid.ID, m proc.Message) sim.Fate {
		sent[from]++
		messages++
		bytes += len(wire.Append(nil, m.(wire.Message)))
		most = max(most, sent[from])
		return sim.Fate{}
	}
	r.pass(idleWindow)
	r.Fate = nil
	seconds := int(idleWindow.Seconds())
	return Idle{ratio(messages, seconds*r.Nodes), ratio(bytes, seconds*r.Nodes), ratio(most, seconds)}
}

func (s Store) churn(w *workload, life time.Duration) (StoreResult, error) {
	r := w.ring
	res := StoreResult{
		Nodes: r.Nodes, Replicas: s.Replicas, ReplaceAfter: s.ReplaceAfter.Seconds(), MedianLife: life.Seconds(),
		Keys: len(w.versions), Held: r.held(),
	}
	repairs := r.watchRepairs()
	churn := r.startChurn(life, func(*peer) {})
	bar := progress.New(r.Progress, "churning", s.Operations)
	defer bar.Done()
	var took []time.Duration
	for i := 0; i < s.Operations && len(r.ready) > 0 && r.ctx.Err() == nil; i++ {
		w.operate(&res, &took)
		r.pass(s.Duration / time.Duration(s.Operations))
		bar.Set(i)
	}
	churn.stopped = true
	r.pass(s.ReplaceAfter + repairGrace)
	if len(r.ready) == 0 {
		return res, errAllCrashed
	}
	res.Crashes = churn.crashes
	res.MedianMillis, res.P99Millis = percentile(took, 50), percentile(took, 99)
	res.Stopped, res.Lost = w.stopped()
	res.Moved = ratio(repairs.bytes, res.Crashes)
	res.Repair = ratio(repairs.took, time.Duration(repairs.done)*time.Second)
	rate := stopRate(s.Replicas, res.MedianLife, res.Repair)
	res.Expected = -math.Expm1(-rate*s.Duration.Seconds()) * float64(res.Keys)
	res.StoppedPerDay = -math.Expm1(-rate * (24 * time.Hour).Seconds())
	return res, r.ctx.Err()
}

// held is the mean of the bytes in a peer's replicas.
func (r *ring) held() float64 {
	var bytes int64
	for _, copies := range r.copies() {
		for _, c := range copies {
			bytes += c.Bytes
		}
	}
	return ratio(int(bytes), r.Nodes)
}
