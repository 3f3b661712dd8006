package dashboard

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/cache"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// model is a ring on paper, for sizes and states that real peers are too costly
// or too quick for. Each peer reads 40 keys a second, and writes 10.
type model struct {
	mu       sync.Mutex
	self     guid.ID
	overview ring.Overview
	events   []ring.Event
	departed map[guid.ID]time.Duration
	asked    int
	err      error
}

func newModel(peers int) *model {
	r, m := rand.New(rand.NewPCG(1, 2)), &model{}
	for i := range peers {
		place := (float64(i) + 0.1 + 0.8*r.Float64()) / float64(peers)
		m.overview.Peers = append(m.overview.Peers, ring.Status{
			ID: guid.ID{Hi: uint64(place*(1<<63)) << 1, Lo: r.Uint64()}, Ring: guid.Of([]byte("ring")), Host: fmt.Sprint("host-", i),
			Ready: true, Settled: true, Started: time.Now(), Replicas: 3, DiskRoom: 50 << 30,
			Counts:  ring.Counts{Arcs: 12, Leading: 4, Bytes: 1<<20 + r.Int64N(1<<20)},
			Figures: map[string]float64{"cache_hits": 9, "cache_misses": 1, "cache_bytes_saved": 1 << 20},
		})
	}
	m.overview.Names = ring.Names{}
	for _, s := range m.overview.Peers {
		m.overview.Names[s.ID] = s.Host
	}
	m.self, m.overview.Coordinator = m.overview.Peers[peers/8].ID, m.overview.Peers[peers-1].ID
	return m
}

func (m *model) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// remove takes a peer away, with events of the given kinds.
func (m *model) remove(i int, kinds ...ring.EventKind) (id guid.ID) {
	m.change(func() {
		id = m.overview.Peers[i].ID
		m.overview.Peers = slices.Delete(m.overview.Peers, i, i+1)
		for _, kind := range kinds {
			m.events = append(m.events, ring.Event{Time: time.Now(), Kind: kind, Peer: id})
		}
	})
	return id
}

func (m *model) ID() guid.ID { return m.self }

func (m *model) RecentEvents() (events []ring.Event) {
	m.change(func() { events = slices.Clone(m.events) })
	return events
}

func (m *model) peers() (peers []ring.Status) {
	m.change(func() { peers = slices.Clone(m.overview.Peers) })
	return peers
}

func since(s ring.Status, perSecond int) uint64 {
	return uint64(time.Since(s.Started).Seconds() * float64(perSecond))
}

func (m *model) RingStatus(context.Context) (o ring.Overview, err error) {
	m.change(func() { o, err, m.asked = m.overview, m.err, m.asked+1 })
	o.Peers = m.peers()
	for i, s := range o.Peers {
		o.Peers[i].Load.MessagesReceived = since(s, 100+int(s.ID.Lo%200))
	}
	return o, err
}

func (m *model) RingActivity(context.Context) (map[guid.ID]Activity, error) {
	all := map[guid.ID]Activity{}
	for _, s := range m.peers() {
		a := Activity{Mirrors: map[string]cache.MirrorStats{"npm": {Hits: 9, Misses: 1, ServedBytes: 2 << 20, SavedBytes: 1 << 20}}}
		a.Reads.Buckets[3], a.Writes.Buckets[6] = since(s, 40), since(s, 10)
		m.change(func() { a.Departed = m.departed })
		all[s.ID] = a
	}
	return all, nil
}

func (m *model) StatusOf(_ context.Context, id guid.ID) (ring.Status, error) {
	peers := m.peers()
	at := slices.IndexFunc(peers, func(s ring.Status) bool { return s.ID == id })
	if at < 0 {
		return ring.Status{}, fmt.Errorf("%w: peer %s does not answer", kv.ErrUnavailable, id.Short())
	}
	s := peers[at]
	for i, other := range peers {
		if i == at {
			continue
		}
		if steps := max(i-at, at-i); min(steps, len(peers)-steps) <= 16 {
			s.LeafSet = append(s.LeafSet, other.ID)
		}
		row := id.SharedPrefix(other.ID)
		slot := ring.Slot{Row: row, Digit: other.ID.Digit(row), Peers: []guid.ID{other.ID}, RTT: time.Millisecond}
		if !slices.ContainsFunc(s.Table, func(o ring.Slot) bool { return o.Row == slot.Row && o.Digit == slot.Digit }) {
			s.Table = append(s.Table, slot)
		}
	}
	return s, nil
}

func (m *model) Locate(_ context.Context, key string) (ring.Location, error) {
	if key == "" || len(key) > kv.MaxKey {
		return ring.Location{}, fmt.Errorf("%w: a key has 1 to %d bytes", kv.ErrInvalid, kv.MaxKey)
	}
	id, peers := guid.Of([]byte(key)), m.peers()
	l := ring.Location{GUID: id, Arc: id.String()[:2] + "/8", Hops: []ring.Hop{{Peer: m.self, Rule: "start"}}}
	for digits := 1; digits <= 2; digits++ {
		if i := slices.IndexFunc(peers, func(s ring.Status) bool { return s.ID.SharedPrefix(id) == digits && s.ID != m.self }); i >= 0 {
			l.Hops = append(l.Hops, ring.Hop{Peer: peers[i].ID, Rule: "table"})
		}
	}
	slices.SortFunc(peers, func(a, b ring.Status) int { return id.Nearer(a.ID, b.ID) })
	if peers[0].ID != l.Hops[len(l.Hops)-1].Peer {
		l.Hops = append(l.Hops, ring.Hop{Peer: peers[0].ID, Rule: "leaf set"})
	}
	for _, hop := range l.Hops {
		l.Route = append(l.Route, hop.Peer)
	}
	for _, s := range peers[:min(3, len(peers))] {
		l.Replicas = append(l.Replicas, s.ID)
	}
	l.Leader = l.Replicas[0]
	return l, nil
}
