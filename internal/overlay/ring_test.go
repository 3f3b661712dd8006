package overlay_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/leafset"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// ring is a simulated ring, and the checker that alone knows all of it.
type ring struct {
	*sim.World
	t     *testing.T
	cfg   overlay.Config
	peers []*peer
	// fate, if set, decides over messages that no partition stops.
	fate func(from, to guid.ID, m proc.Message) sim.Fate
	side map[guid.ID]int
	sent map[reflect.Type]int

	delivered map[guid.ID]int
	misrouted int
	// falseDeaths counts the verdicts on peers that had not crashed.
	falseDeaths int
}

type peer struct {
	*overlay.Overlay
	ring     *ring
	node     *sim.Node
	id       guid.ID
	guest    bool
	events   []overlay.Event
	gathered int
	// slow delays the peer's replies to broadcasts.
	slow time.Duration
	// reply, if set, replaces its GUID in them.
	reply []byte
}

// seeds runs a test on an empty ring for each of n seeds, times OVERLAY_SEEDS if set.
func seeds(t *testing.T, n int, cfg overlay.Config, test func(r *ring)) {
	t.Helper()
	if factor, err := strconv.Atoi(os.Getenv("OVERLAY_SEEDS")); err == nil {
		n *= factor
	}
	for seed := range uint64(n) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := &ring{World: sim.New(seed), t: t, cfg: cfg}
			r.side, r.sent, r.delivered = map[guid.ID]int{}, map[reflect.Type]int{}, map[guid.ID]int{}
			r.Latency = func(a, b *sim.Node) time.Duration { return time.Duration((1 + 5*(a.X+b.X)) * 1e6) }
			r.Fate = func(from *sim.Node, to guid.ID, m proc.Message) sim.Fate {
				r.sent[reflect.TypeOf(m)]++
				if r.side[from.Self()] != r.side[to] {
					return sim.Fate{Lost: true}
				}
				if r.fate != nil {
					return r.fate(from.Self(), to, m)
				}
				return sim.Fate{}
			}
			test(r)
		})
	}
}

func (p *peer) Deliver(key, _ guid.ID, _ wire.Message) {
	p.ring.delivered[key]++
	if p.ring.root(key) != p.id {
		p.ring.misrouted++
	}
}

func (p *peer) Gather(_ guid.ID, _ wire.Message, done func([]byte)) {
	p.gathered++
	reply := p.reply
	if reply == nil {
		reply = []byte(p.id.String())
	}
	p.node.After(p.slow, func() { done(reply) })
}

func (p *peer) Event(e overlay.Event) {
	p.events = append(p.events, e)
	if e.Kind == overlay.Dead && !p.ring.Node(e.Peer).Crashed() {
		p.ring.falseDeaths++
	}
}

func (p *peer) saw(kind overlay.Kind, about *peer) bool {
	return slices.Contains(p.events, overlay.Event{Kind: kind, Peer: about.id})
}

func (r *ring) start(id guid.ID, guest bool) *peer {
	cfg := r.cfg
	cfg.Guest = guest
	p := &peer{ring: r, node: r.Add(id), id: id, guest: guest}
	p.node.X = r.Rand().Float64()
	p.Overlay = overlay.New(p.node, p, cfg)
	p.node.Run(p.Overlay)
	r.peers = append(r.peers, p)
	return p
}

func (r *ring) add() *peer { return r.start(guid.Random(r.Rand()), false) }

// grow joins peers one by one, and waits for calm.
func (r *ring) grow(n int) {
	r.t.Helper()
	for range n {
		members := r.members()
		if p := r.add(); len(members) == 0 {
			p.Found()
		} else {
			p.Join([]guid.ID{r.pick(members).id})
			r.within(5*time.Second, "a join", p.Ready)
		}
	}
	r.Run(2 * time.Second)
	r.converge(5 * time.Second)
}

func (r *ring) pick(peers []*peer) *peer { return peers[r.Rand().IntN(len(peers))] }

// members lists the running peers that are not guests, in the order of GUIDs.
func (r *ring) members() []*peer {
	members := slices.DeleteFunc(slices.Clone(r.peers), func(p *peer) bool {
		return p.guest || p.node.Crashed() || p.node.Frozen()
	})
	slices.SortFunc(members, func(a, b *peer) int { return a.id.Compare(b.id) })
	return members
}

func (r *ring) root(key guid.ID) (root guid.ID) {
	for _, p := range r.peers {
		if p.Ready() && !p.guest && !p.node.Crashed() && (root.IsZero() || key.Nearer(p.id, root) < 0) {
			root = p.id
		}
	}
	return root
}

func (r *ring) within(limit time.Duration, what string, done func() bool) {
	r.t.Helper()
	if !r.RunUntil(done, limit) {
		r.t.Fatalf("%s took more than %v", what, limit)
	}
}

// flaw describes a peer that is not ready, or whose leaf set is not the true
// one on its side of the partition.
func (r *ring) flaw() string {
	members, size := r.members(), r.cfg.LeafSet
	if size == 0 {
		size = 32
	}
	sides := map[int][]guid.ID{}
	for _, p := range members {
		sides[r.side[p.id]] = append(sides[r.side[p.id]], p.id)
	}
	for _, p := range members {
		want := leafset.New(p.id, size, sides[r.side[p.id]]...).Members()
		if got := p.LeafSet(); !p.Ready() || !slices.Equal(got, want) {
			return fmt.Sprintf("%s (ready: %v) lacks %v and has %v", p.id.Short(), p.Ready(), without(want, got), without(got, want))
		}
	}
	return ""
}

func without(ids, others []guid.ID) []guid.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id guid.ID) bool { return slices.Contains(others, id) })
}

func (r *ring) converge(limit time.Duration) {
	r.t.Helper()
	for end := r.Now() + limit; r.flaw() != ""; r.Run(250 * time.Millisecond) {
		if r.Now() >= end {
			r.t.Fatalf("after %v, %s", limit, r.flaw())
		}
	}
}

// send routes a message to a new key.
func (r *ring) send(from *peer) guid.ID {
	key := guid.Random(r.Rand())
	from.Route(key, &wire.Parcel{})
	return key
}

// checkRouting routes from random members, and wants each key at its root.
func (r *ring) checkRouting() {
	r.t.Helper()
	members := r.members()
	var keys []guid.ID
	for range 100 {
		keys = append(keys, r.send(r.pick(members)))
	}
	r.awaitAll(10*time.Second, keys)
}

func (r *ring) awaitAll(limit time.Duration, keys []guid.ID) {
	r.t.Helper()
	r.within(limit, "delivery", func() bool {
		for len(keys) > 0 && r.delivered[keys[0]] > 0 {
			keys = keys[1:]
		}
		return len(keys) == 0
	})
	if r.misrouted > 0 {
		r.t.Fatalf("%d messages reached a peer that was not their root", r.misrouted)
	}
}

// count adds up one kind of event over all peers.
func (r *ring) count(kind overlay.Kind) (n int) {
	for _, p := range r.peers {
		for _, e := range p.events {
			if e.Kind == kind {
				n++
			}
		}
	}
	return n
}

// sizes runs a test on rings within one leaf set and well beyond it.
func sizes(t *testing.T, n int, test func(r *ring)) {
	t.Helper()
	for _, c := range []struct{ peers, leafSet int }{{6, 32}, {40, 32}, {60, 8}} {
		t.Run(fmt.Sprintf("%dpeers", c.peers), func(t *testing.T) {
			seeds(t, n, overlay.Config{LeafSet: c.leafSet}, func(r *ring) {
				r.grow(c.peers)
				test(r)
			})
		})
	}
}
