package election_test

import (
	"fmt"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/election"
	"github.com/kringle/kringle/testnet/simcoord"
)

func ExampleChangRoberts() {
	ring := simcoord.Graph(coord.Ring, 3, 7, 5)
	outcomes := simcoord.Play(ring, 1, func(at coord.Place) coord.Process {
		return &election.ChangRoberts{Place: at}
	})
	for _, id := range ring.Members {
		fmt.Println(coord.Name(id), "follows", coord.Name(outcomes[id][0].ID))
	}
	// Output:
	// 3 follows 7
	// 7 follows 7
	// 5 follows 7
}

func ExamplePeterson() {
	ring := simcoord.Graph(coord.Ring, 3, 7, 5)
	outcomes := simcoord.Play(ring, 1, func(at coord.Place) coord.Process {
		return &election.Peterson{Place: at}
	})
	fmt.Println(outcomes[coord.Number(5)])
	// Output: [alias 7 elected 5 round=2]
}
