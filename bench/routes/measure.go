package routes

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// tally sums up traced lookups.
type tally struct {
	asked, ended      int
	misrouted         int
	histogram         []int
	travelled, direct time.Duration
}

// trace looks up a new key.
func (r *ring) trace(from *peer, t *tally) {
	key := guid.Random(r.Rand())
	t.asked++
	from.Trace(key, func(path []overlay.Hop, ok bool) {
		if t.ended++; !ok {
			return
		}
		hops := len(path) - 1
		root := path[hops].Peer
		if root != r.root(key).id {
			t.misrouted++
		}
		for len(t.histogram) <= hops {
			t.histogram = append(t.histogram, 0)
		}
		t.histogram[hops]++
		for i := range hops {
			t.travelled += distance(r.Node(path[i].Peer), r.Node(path[i+1].Peer))
		}
		t.direct += distance(from.node, r.Node(root))
	})
}

// traceMany traces n lookups, a batch at a time, and waits for all of them.
func (r *ring) traceMany(n int, pause time.Duration, from func() *peer) *tally {
	t := &tally{}
	for t.asked < n && r.ctx.Err() == nil {
		for range min(n-t.asked, 1000) {
			r.trace(from(), t)
		}
		r.pass(pause)
	}
	r.await(func() bool { return t.ended == t.asked })
	return t
}

func (t *tally) sums() (arrived, hops int) {
	for length, n := range t.histogram {
		arrived, hops = arrived+n, hops+length*n
	}
	return arrived, hops
}

func (t *tally) lost() int {
	arrived, _ := t.sums()
	return t.asked - arrived
}

func (t *tally) mean() float64 {
	arrived, hops := t.sums()
	return ratio(hops, arrived)
}

// ratio divides to three decimals, and takes 0/0 for 0.
func ratio[T int | float64 | time.Duration](a, b T) float64 {
	if b == 0 {
		return 0
	}
	return math.Round(float64(a)/float64(b)*1000) / 1000
}

// traffic counts what peers send.
type traffic struct {
	// upkeep is the encoded size of all but lookups and their answers.
	upkeep int
	// calls counts the messages that are no lookup, heartbeat or answer.
	calls int
	// wasted counts the hops of lookups that went to a dead peer.
	wasted int
}

// meter counts the traffic while run runs.
func (r *ring) meter(run func()) (t traffic) {
	var buf []byte
	r.Fate = func(_ *sim.Node, to guid.ID, m proc.Message) sim.Fate {
		switch m := m.(type) {
		case *wire.Route:
			if m.Purpose == wire.RouteDeliver || m.Purpose == wire.RouteTrace {
				if r.Node(to).Crashed() {
					t.wasted++
				}
				return sim.Fate{}
			}
			t.calls++
		case *wire.HopAck, *wire.Arrived, *wire.ReachAsk, *wire.Reach:
			return sim.Fate{}
		case *wire.Beat, *wire.Greeting, *wire.Pong, *wire.Row, *wire.Welcome:
		default:
			t.calls++
		}
		buf = wire.Append(buf[:0], m.(wire.Message))
		t.upkeep += len(buf)
		return sim.Fate{}
	}
	run()
	r.Fate = nil
	return t
}

// calmUpkeep measures bytes per second and peer. Peers do their periodic work
// out of step, so a larger ring needs less time for the same precision.
func (r *ring) calmUpkeep() float64 {
	window := max(time.Second, min(64*time.Second, 64_000*time.Second/time.Duration(r.Nodes)).Truncate(time.Second))
	t := r.meter(func() { r.pass(window) })
	return ratio(float64(t.upkeep), window.Seconds()*float64(r.Nodes))
}

// detection freezes a few peers far from each other. It returns the mean time,
// in seconds, until the first and until the last of a leaf set knew.
func (r *ring) detection() (first, last float64) {
	type victim struct{ frozenAt, first, last time.Duration }
	victims, unaware := map[guid.ID]*victim{}, 0
	r.onEvent = func(_ *peer, e overlay.Event) {
		if v := victims[e.Peer]; v != nil && e.Kind == overlay.Dead {
			v.last = r.Now() - v.frozenAt
			v.first = cmp.Or(v.first, v.last)
			unaware--
		}
	}
	n := min(max(r.Nodes/100, 1), 50)
	for i := range n {
		p := r.ready[i*r.Nodes/n]
		victims[p.id], unaware = &victim{frozenAt: r.Now()}, unaware+len(p.LeafSet())
		p.node.Freeze()
	}
	r.await(func() bool { return unaware <= 0 })
	var sum victim
	for _, v := range victims {
		sum.first, sum.last = sum.first+v.first, sum.last+v.last
	}
	return ratio(sum.first, time.Duration(n)*time.Second), ratio(sum.last, time.Duration(n)*time.Second)
}

// fullest is the greatest number of replicas on one peer, over the mean.
func (r *ring) fullest() float64 {
	bits, replicas := placement.Bits(float64(r.Nodes)), min(3, r.Nodes)
	held, most := map[guid.ID]int{}, 0
	for n := range uint64(1) << bits {
		arc := wire.ArcOf(n<<(64-bits), bits)
		i, _ := r.search(guid.ID{Hi: (2*n + 1) << (63 - bits)})
		var around []guid.ID
		for j := range min(2*replicas, r.Nodes) {
			around = append(around, r.at(i-replicas+j).id)
		}
		for _, id := range placement.Nearest(arc, replicas, around) {
			held[id]++
			most = max(most, held[id])
		}
	}
	return ratio(most*r.Nodes, replicas<<bits)
}

// hints lists the peers in a leaf set and table, each once.
func (p *peer) hints() []guid.ID {
	all := p.LeafSet()
	for _, row := range p.Table() {
		all = append(all, slices.Concat(row...)...)
	}
	slices.SortFunc(all, guid.ID.Compare)
	return slices.Compact(all)
}

// percentile sorts the times, and returns one of them in milliseconds.
func percentile(times []time.Duration, p int) float64 {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return ratio(times[len(times)*p/100], time.Millisecond)
}
