package dashboard

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/ring"
)

const (
	// A view asks every peer, so the larger the ring, the longer it is reused.
	minInterval     = time.Second
	intervalPerPeer = 5 * time.Millisecond
	// maxAbsence keeps an average over a time in which no page asked from passing for a rate.
	maxAbsence = 3 * time.Second
	// rememberFor is how long a peer that is gone stays in the picture.
	rememberFor = 5 * time.Minute
)

type health string

const (
	settled   health = "settled"
	repairing health = "repairing"
	starting  health = "starting"
	down      health = "down"
	stopped   health = "stopped"
)

// view is the ring at one moment, and what it did since the view before.
type view struct {
	Time        time.Time `json:"time"`
	Self        guid.ID   `json:"self"`
	Ring        guid.ID   `json:"ring"`
	Coordinator guid.ID   `json:"coordinator"`
	Replicas    int       `json:"replicas"`
	// Peers is in the order of GUIDs.
	Peers       []peer        `json:"peers"`
	Unreached   []string      `json:"unreached,omitempty"`
	Unavailable []ring.Outage `json:"unavailable,omitempty"`
	Start       []ring.Absent `json:"start,omitempty"`
	// RelayWarning is set if the ring depends on one relay.
	RelayWarning string `json:"relay_warning,omitempty"`
	// Figures adds up the peers' figures, such as those of the cache.
	Figures map[string]float64           `json:"figures"`
	Mirrors map[string]cache.MirrorStats `json:"mirrors"`
	// Traffic is nil until there are two views to compare.
	Traffic *traffic `json:"traffic"`
}

type peer struct {
	ID   guid.ID `json:"id"`
	Host string  `json:"host"`
	// Name is empty where it would not tell the peer from another.
	Name     string `json:"name,omitempty"`
	Zone     string `json:"zone,omitempty"`
	Health   health `json:"health"`
	Arcs     int    `json:"arcs"`
	Leading  int    `json:"leading"`
	Bytes    int64  `json:"bytes"`
	DiskRoom int64  `json:"disk_room"`
	// Reach says whether its links are direct, punched or relayed.
	Reach ring.Reach `json:"reach"`
	// Requests and Messages are per second.
	Requests float64 `json:"requests"`
	Messages float64 `json:"messages"`

	seen    time.Time
	started time.Time
	load    ring.Load
	// counted is nil if the peer did not send its counters.
	counted *ring.Operations
}

type traffic struct {
	Reads  flow `json:"reads"`
	Writes flow `json:"writes"`
	// Failures counts per second the operations that were not done, or unknown.
	Failures float64 `json:"failures"`
}

type flow struct {
	Rate float64       `json:"rate"`
	P50  time.Duration `json:"p50_ns"`
	P99  time.Duration `json:"p99_ns"`
}

// sampler takes views only while a page asks, and shares each among all pages.
type sampler struct {
	source Source
	mu     sync.Mutex
	last   *view
	// served is when a page last got a view.
	served time.Time
	totals totals
}

func (s *sampler) current(ctx context.Context) (*view, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	watched := time.Since(s.served) < maxAbsence
	defer func() { s.served = time.Now() }()
	if s.last != nil && time.Since(s.last.Time) < max(minInterval, time.Duration(len(s.last.Peers))*intervalPerPeer) {
		return s.last, nil
	}
	v := &view{Time: time.Now(), Self: s.source.ID(), Figures: map[string]float64{}}
	var activity map[guid.ID]Activity
	var asking sync.WaitGroup
	// Without this the view has no rates, but still shows the ring.
	asking.Go(func() { activity, _ = s.source.RingActivity(ctx) })
	overview, err := s.source.RingStatus(ctx)
	asking.Wait()
	if err != nil {
		return nil, err
	}
	v.fill(overview, activity)
	counted := s.totals.sum(overview.Peers, activity)
	maps.Copy(v.Figures, counted.figures)
	v.Mirrors = counted.mirrors
	if s.last != nil && activity != nil && watched {
		v.measure(s.last)
	}
	v.addGone(s.last, s.source.RecentEvents(), activity)
	v.name(overview.Names)
	s.last = v
	return v, nil
}

func (v *view) fill(o ring.Overview, activity map[guid.ID]Activity) {
	v.Coordinator, v.Unreached, v.Unavailable, v.Start = o.Coordinator, o.Unreached, o.Unavailable, o.Start
	v.RelayWarning = o.RelayWarning
	v.Peers = make([]peer, 0, len(o.Peers))
	for _, s := range o.Peers {
		v.Ring, v.Replicas = s.Ring, s.Replicas
		p := peer{
			ID: s.ID, Host: s.Host, Zone: s.Zone, Health: settled, Arcs: s.Counts.Arcs, Leading: s.Counts.Leading, Bytes: s.Counts.Bytes,
			DiskRoom: s.DiskRoom, Reach: s.Reach, seen: v.Time, started: s.Started, load: s.Load,
		}
		if !s.Ready {
			p.Health = starting
		} else if !s.Settled {
			p.Health = repairing
		}
		if a, ok := activity[s.ID]; ok {
			p.counted = &a.Operations
		}
		for name, figure := range s.Figures {
			v.Figures[name] += figure
		}
		v.Peers = append(v.Peers, p)
	}
	// A peer calls itself settled until it notices that a neighbour has gone.
	for i, s := range o.Peers {
		if v.Peers[i].Health == settled && slices.ContainsFunc(s.LeafSet, func(id guid.ID) bool { return v.find(id) == nil }) {
			v.Peers[i].Health = repairing
		}
	}
}

func (v *view) name(names ring.Names) {
	bearers := map[string]int{}
	for _, p := range v.Peers {
		bearers[names[p.ID]]++
	}
	for i, p := range v.Peers {
		if bearers[names[p.ID]] == 1 {
			v.Peers[i].Name = names[p.ID]
		}
	}
}

func (v *view) find(id guid.ID) *peer {
	if i, ok := slices.BinarySearchFunc(v.Peers, id, func(p peer, id guid.ID) int { return p.ID.Compare(id) }); ok {
		return &v.Peers[i]
	}
	return nil
}

// measure compares each peer with itself, so that one that comes, goes or
// restarts makes no spike.
func (v *view) measure(before *view) {
	seconds := v.Time.Sub(before.Time).Seconds()
	var reads, writes ring.Latencies
	var failures uint64
	for i := range v.Peers {
		p, old := &v.Peers[i], before.find(v.Peers[i].ID)
		if old == nil || !old.started.Equal(p.started) {
			continue
		}
		p.Messages = float64(growth(old.load.MessagesReceived, p.load.MessagesReceived)) / seconds
		if old.counted == nil || p.counted == nil {
			continue
		}
		requests := addGrowth(&reads, old.counted.Reads, p.counted.Reads) + addGrowth(&writes, old.counted.Writes, p.counted.Writes)
		p.Requests = float64(requests) / seconds
		failures += growth(failed(old.counted), failed(p.counted))
	}
	flowOf := func(l *ring.Latencies) flow {
		return flow{float64(l.Count()) / seconds, l.Quantile(0.5), l.Quantile(0.99)}
	}
	v.Traffic = &traffic{flowOf(&reads), flowOf(&writes), float64(failures) / seconds}
}

func growth(before, now uint64) uint64 { return now - min(before, now) }

func addGrowth(sum *ring.Latencies, before, now ring.Latencies) (added uint64) {
	for i := range sum.Buckets {
		n := growth(before.Buckets[i], now.Buckets[i])
		sum.Buckets[i] += n
		added += n
	}
	return added
}

func failed(o *ring.Operations) (n uint64) {
	for _, outcomes := range o.Counts {
		n += outcomes[ring.OutcomeNotDone] + outcomes[ring.OutcomeUnknown]
	}
	return n
}
