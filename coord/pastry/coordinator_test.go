package pastry_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/pastry"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/testnet/sim"
)

// ring is a simulated ring that can be cut in two.
type ring struct {
	*sim.World
	ids    []guid.ID // the live ones, sorted
	peers  map[guid.ID]*pastry.Coordinator
	named  map[guid.ID]guid.ID
	cutOff map[guid.ID]bool
}

type receiver struct{ coord.Process }

func (r receiver) Receive(from guid.ID, m proc.Message) { r.Process.Receive(from, m.(coord.Message)) }

func newRing(t *testing.T, seed uint64) *ring {
	r := &ring{World: sim.New(seed), peers: map[guid.ID]*pastry.Coordinator{}, named: map[guid.ID]guid.ID{}, cutOff: map[guid.ID]bool{}}
	r.Fate = func(from *sim.Node, to guid.ID, _ proc.Message) sim.Fate {
		return sim.Fate{Lost: r.cutOff[from.Self()] != r.cutOff[to]}
	}
	for range []int{2, 3, 5, 12, 45}[seed%5] {
		r.ids = append(r.ids, guid.Random(r.Rand()))
	}
	slices.SortFunc(r.ids, guid.ID.Compare)
	g, err := coord.NewGraph(coord.Complete, slices.Clone(r.ids), seed)
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range r.ids {
		node := r.Add(id)
		r.peers[id] = &pastry.Coordinator{Place: coord.Place{Env: node, Graph: g, Report: func(o coord.Outcome) { r.named[id] = o.ID }}}
		node.Run(receiver{r.peers[id]})
		r.peers[id].Start()
	}
	r.Run(time.Second + time.Duration(r.Rand().Int64N(int64(time.Second))))
	return r
}

// agreeWithin reports whether, in time, each peer names the highest on its side.
func (r *ring) agreeWithin(limit time.Duration) bool {
	highest := map[bool]guid.ID{}
	for _, id := range r.ids {
		highest[r.cutOff[id]] = id
	}
	for end := r.Now() + limit; r.Now() < end; {
		clear(r.named)
		for _, id := range r.ids {
			r.peers[id].Ask()
		}
		r.Run(time.Second)
		if !slices.ContainsFunc(r.ids, func(id guid.ID) bool { return r.named[id] != highest[r.cutOff[id]] }) {
			return true
		}
	}
	return false
}

// The crash is silent, and nobody is told of it.
func TestTheCoordinatorIsReplacedWithinFiveSeconds(t *testing.T) {
	for seed := range uint64(50) {
		r := newRing(t, seed)
		if !r.agreeWithin(time.Second) {
			t.Fatalf("seed %d: no coordinator at first", seed)
		}
		r.Node(r.ids[len(r.ids)-1]).Crash()
		if r.ids = r.ids[:len(r.ids)-1]; !r.agreeWithin(5 * time.Second) {
			t.Errorf("seed %d: they name %v", seed, r.named)
		}
	}
}

func TestTheCoordinatorIsOneAgainAfterAPartition(t *testing.T) {
	for seed := range uint64(20) {
		r := newRing(t, seed)
		for _, i := range r.Rand().Perm(len(r.ids))[:len(r.ids)/2] {
			r.cutOff[r.ids[i]] = true
		}
		if !r.agreeWithin(time.Minute) {
			t.Fatalf("seed %d: the sides have not one coordinator each: %v", seed, r.named)
		}
		r.Run(10 * time.Second)
		if clear(r.cutOff); !r.agreeWithin(time.Minute) {
			t.Errorf("seed %d: after healing, they name %v", seed, r.named)
		}
	}
}
