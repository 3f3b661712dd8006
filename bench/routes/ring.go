// Package routes measures the overlay in the simulator: hops, stretch, upkeep,
// repair and churn, and the store under churn. Peers build their state by the real messages, and only the
// checker knows the whole ring. The same seed gives the same result.
package routes

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/apps"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

const (
	// side is the one-way delay along a side of the square that peers lie in.
	side = 100 * time.Millisecond
	// startUp is the time from the choice of a joiner's GUID until it runs.
	startUp = 500 * time.Millisecond
	// growth is the share by which a ring grows in each step. A large one grows
	// twice as fast, because simulating its heartbeats takes long.
	growth = 0.01
	large  = 20_000
	step   = 100 * time.Millisecond
	// bytesPerPeer is about what a peer takes of the heap, garbage included.
	bytesPerPeer = 24 << 10
	// patience is longer than the overlay tries to deliver a message.
	patience = 30 * time.Second
)

// Ring describes the ring to measure.
type Ring struct {
	Nodes int
	Seed  uint64
	// Paper takes the Pastry paper's settings: random GUIDs, a leaf set of 16,
	// one entry per slot and nothing remembered.
	Paper bool
	// RandomGUIDs has joiners take any GUID, and not one that evens out the load.
	RandomGUIDs bool
	// Progress, if set, is a terminal for progress bars.
	Progress io.Writer
	// arcs, if set, makes whole peers with a store.
	arcs *arc.Config
}

type ring struct {
	*sim.World
	Ring
	ctx    context.Context
	config overlay.Config
	// ready lists the ready peers, in the order of GUIDs once the ring has grown.
	ready  []*peer
	sorted bool

	onDeliver func(p *peer, key guid.ID)
	onEvent   func(p *peer, e overlay.Event)
	onArc     func(e arc.Event)
	onCrash   func(p *peer)
}

type peer struct {
	*overlay.Overlay
	ring *ring
	node *sim.Node
	id   guid.ID
	apps *apps.Host
	// scribe is set in experiments on multicast.
	scribe *scribe.Scribe
	// store is set in experiments on whole peers, and apps is not.
	store *arc.Host
}

func (p *peer) Receive(from guid.ID, m proc.Message) {
	if !p.Handle(from, m) {
		p.apps.Receive(from, m.(wire.Message))
	}
}

func (p *peer) Deliver(key, _ guid.ID, _ wire.Message) { p.ring.onDeliver(p, key) }

func (p *peer) Gather(_ guid.ID, _ wire.Message, done func([]byte)) { done(nil) }

func (p *peer) Event(e overlay.Event) {
	if p.apps != nil {
		p.apps.Event(e)
	}
	r := p.ring
	if e.Kind == overlay.Ready {
		i := len(r.ready)
		if r.sorted {
			i, _ = r.search(p.id)
		}
		r.ready = slices.Insert(r.ready, i, p)
	}
	if r.onEvent != nil {
		r.onEvent(p, e)
	}
}

func distance(a, b *sim.Node) time.Duration {
	x, y := a.X-b.X, a.Y-b.Y
	return time.Duration(math.Sqrt(float64(x*x)+float64(y*y)) * float64(side))
}

// grow builds a ring by joins, many at a time, and lets it come to rest.
func grow(ctx context.Context, spec Ring) (*ring, error) {
	if spec.Nodes < 1 {
		return nil, errors.New("a ring needs at least one peer")
	}
	r := &ring{World: sim.New(spec.Seed), Ring: spec, ctx: ctx, onArc: func(arc.Event) {}, onCrash: func(*peer) {}}
	r.Latency = distance
	if spec.Nodes > large {
		preferHugePages(spec.Nodes * bytesPerPeer)
	}
	if spec.Paper {
		r.config, r.RandomGUIDs = overlay.Config{LeafSet: 16, PerSlot: 1, Remember: -1}, true
	}
	bar := progress.New(r.Progress, "joining", r.Nodes)
	defer bar.Done()
	founder := r.start(guid.Random(r.Rand()))
	founder.Found()
	if founder.store != nil {
		founder.node.Do(founder.store.Found)
	}
	r.Run(0)
	for started, due := 1, 1.0; started < r.Nodes && ctx.Err() == nil; r.pass(step) {
		if due *= 1 + growth; started > large {
			due *= 1 + growth
		}
		for ; started < min(int(due), r.Nodes); started++ {
			r.join(nil)
		}
		bar.Set(len(r.ready))
	}
	if !r.await(func() bool { return len(r.ready) == r.Nodes }) {
		return nil, errors.Join(ctx.Err(), errors.New("not all peers joined"))
	}
	r.pass(3 * time.Second)
	slices.SortFunc(r.ready, func(a, b *peer) int { return a.id.Compare(b.id) })
	r.sorted = true
	return r, ctx.Err()
}

func (r *ring) start(id guid.ID) *peer {
	p := &peer{ring: r, node: r.Add(id), id: id}
	p.node.X, p.node.Y = r.Rand().Float64(), r.Rand().Float64()
	if r.arcs != nil {
		r.startWhole(p)
		return p
	}
	p.apps = apps.New(p.node)
	config := r.config
	config.Upcalls = p.apps
	p.Overlay = overlay.New(p.node, p, config)
	p.apps.Overlay = p.Overlay
	p.node.Run(p)
	return p
}

// join starts a peer as "peer up --join" does, through a contact that may be anywhere.
func (r *ring) join(started func(*peer)) {
	var p *peer
	begin := func(id guid.ID) {
		if p != nil {
			return
		}
		if p = r.start(id); started != nil {
			started(p)
		}
		r.knock(p)
	}
	if r.RandomGUIDs {
		begin(guid.Random(r.Rand()))
		return
	}
	offer := make([]guid.ID, wire.MaxOffer)
	for i := range offer {
		offer[i] = guid.Random(r.Rand())
	}
	r.pick().Choose(offer, func(id guid.ID) { r.After(startUp, func() { begin(id) }) })
	// The contact may crash before it answers.
	r.After(15*time.Second, func() { begin(guid.Random(r.Rand())) })
}

// knock gives a joiner a live contact, and another whenever that led nowhere.
func (r *ring) knock(p *peer) {
	if !p.Ready() && len(r.ready) > 0 {
		p.Join([]guid.ID{r.pick().id})
		p.node.After(5*time.Second, func() { r.knock(p) })
	}
}

func (r *ring) crash(p *peer) {
	r.onCrash(p)
	p.node.Crash()
	if i, found := r.search(p.id); found {
		r.ready = slices.Delete(r.ready, i, i+1)
	}
}

func (r *ring) pick() *peer { return r.ready[r.Rand().IntN(len(r.ready))] }

func (r *ring) search(id guid.ID) (int, bool) {
	return slices.BinarySearchFunc(r.ready, id, func(p *peer, id guid.ID) int { return p.id.Compare(id) })
}

// at indexes the ready peers around the ring.
func (r *ring) at(i int) *peer { return r.ready[(i%len(r.ready)+len(r.ready))%len(r.ready)] }

// root is the checker's answer: the ready peer closest to key.
func (r *ring) root(key guid.ID) *peer {
	i, _ := r.search(key)
	if before := r.at(i - 1); key.Nearer(before.id, r.at(i).id) < 0 {
		return before
	}
	return r.at(i)
}

// pass lets time pass, unless the experiment is cancelled.
func (r *ring) pass(d time.Duration) {
	for ; d > 0 && r.ctx.Err() == nil; d -= step {
		r.Run(min(d, step))
	}
}

// await reports whether done came to hold in good time.
func (r *ring) await(done func() bool) bool {
	for end := r.Now() + patience; r.Now() < end && r.ctx.Err() == nil; {
		if r.RunUntil(done, step) {
			return true
		}
	}
	return false
}
