package synchronizer_test

import (
	"fmt"
	"math/bits"
	"reflect"
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/simcoord"
)

// mixer's state depends on every message, its tick and its place in the inbox.
type mixer struct {
	neighbours []guid.ID
	state      guid.ID
}

func (m *mixer) Send(int) (out []coord.Letter) {
	for i, peer := range m.neighbours {
		for k := range m.state.Digit(i%guid.Digits) % 3 {
			// A program may use a synchronizer's own kinds.
			out = append(out, coord.Letter{Peer: peer, Message: coord.Message{Kind: synchronizer.Safe, ID: m.state, Round: k}})
		}
	}
	return out
}

func (m *mixer) Receive(tick int, inbox []coord.Letter) {
	m.state = guid.Of(fmt.Append(nil, m.state, tick, inbox))
}

func numbers(n uint32) (all []uint32) {
	for k := range n {
		all = append(all, k*7%n+n*k)
	}
	return all
}

func TestEveryInboxIsThatOfLockStep(t *testing.T) {
	const ticks = 5
	for seed := range uint64(42) {
		g := simcoord.Graph(coord.Topologies()[seed%7], numbers(uint32(2+seed%9))...)
		mixers := func() (all []coord.Synchronous) {
			for _, id := range g.Members {
				all = append(all, &mixer{g.Neighbours(id), guid.Of(fmt.Append(nil, id, seed))})
			}
			return all
		}
		want := mixers()
		for tick := 1; tick <= ticks; tick++ {
			synchronizer.LockStep(g, want, tick)
		}
		for name, under := range map[string]func(synchronizer.Job) coord.Process{
			"abd":   func(j synchronizer.Job) coord.Process { return &synchronizer.ABD{Job: j} },
			"alpha": func(j synchronizer.Job) coord.Process { return synchronizer.NewAlpha(j) },
			"beta":  func(j synchronizer.Job) coord.Process { return synchronizer.NewBeta(j) },
			"gamma": func(j synchronizer.Job) coord.Process { return synchronizer.NewGamma(j, synchronizer.Partition(g, 2)) },
		} {
			got := mixers()
			simcoord.Play(g, seed, func(at coord.Place) coord.Process {
				return under(synchronizer.Job{Place: at, Algorithm: got[g.Index(at.Self())], Ticks: ticks})
			})
			if !reflect.DeepEqual(got, want) {
				t.Errorf("seed %d: %s differs from lock-step", seed, name)
			}
		}
	}
}

func TestPartitionKeepsAwerbuchsBounds(t *testing.T) {
	for _, topology := range coord.Topologies() {
		for _, n := range []uint32{1, 2, 17, 100} {
			c := synchronizer.Partition(simcoord.Graph(topology, numbers(n)...), 2)
			if c.Height >= bits.Len32(n) || c.Links >= int(n) {
				t.Errorf("%s of %d: %d high, with %d links", topology, n, c.Height, c.Links)
			}
		}
	}
}
