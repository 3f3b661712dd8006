package coord_test

import (
	"testing"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/testnet/simcoord"
)

func TestTopologies(t *testing.T) {
	for topology, want := range map[coord.Topology][2]int{
		coord.Ring: {9, 4}, coord.Line: {8, 8}, coord.Star: {8, 2}, coord.Tree: {8, 5}, coord.Grid: {12, 4}, coord.Complete: {36, 1},
	} {
		g := simcoord.Graph(topology, 1, 2, 3, 4, 5, 6, 7, 8, 9)
		if got := [2]int{g.Edges, g.Diameter()}; got != want {
			t.Errorf("%s has E, D = %v, want %v", topology, got, want)
		}
		if pair := simcoord.Graph(topology, 1, 2); pair.Edges != 1 {
			t.Errorf("a %s of two has %d edges", topology, pair.Edges)
		}
	}
}
