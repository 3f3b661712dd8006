package election_test

import (
	"slices"
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/simcoord"
)

// copycat repeats what one process says, to cancel out its number.
type copycat struct {
	coord.Place
	victim guid.ID
}

func (copycat) Start() {}

func (c copycat) Receive(from guid.ID, m coord.Message) {
	if from == c.victim {
		c.SendAll(c.Neighbours(), m)
	}
}

func TestACopiedCommitmentIsNamed(t *testing.T) {
	g, cheat := simcoord.Graph(coord.Complete, 1, 2, 3), coord.Number(3)
	for seed := range uint64(20) {
		outcomes := simcoord.Play(g, seed, func(at coord.Place) coord.Process {
			if at.Self() == cheat {
				return copycat{at, coord.Number(1)}
			}
			return &election.CommitReveal{Place: at}
		})
		for _, id := range g.Members[:2] {
			if o := outcomes[id][0]; o.Kind != election.Aborted || !slices.Equal(o.Peers, []guid.ID{cheat}) {
				t.Fatalf("seed %d: %s reports %v", seed, coord.Name(id), o)
			}
		}
	}
}
