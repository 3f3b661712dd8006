package agreement_test

import (
	"fmt"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/agreement"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/testnet/simcoord"
)

func ExampleConsensus() {
	g, inputs := simcoord.Graph(coord.Complete, 1, 2, 3), []int64{30, 10, 20}
	outcomes := simcoord.Play(g, 1, func(at coord.Place) coord.Process {
		return &agreement.Consensus{Place: at, Input: inputs[g.Index(at.Self())]}
	})
	fmt.Println(outcomes[coord.Number(1)], outcomes[coord.Number(3)])
	// Output: [decided value=10] [decided value=10]
}

// coward passes on every order as retreat.
type coward struct{ coord.Synchronous }

func (c coward) Send(tick int) []coord.Letter {
	letters := c.Synchronous.Send(tick)
	for i := range letters {
		letters[i].Value = agreement.Retreat
	}
	return letters
}

// Four generals bear one traitor, and three do not.
func ExampleByzantine() {
	for _, generals := range [][]uint32{{1, 2, 3, 4}, {1, 2, 3}} {
		outcomes := simcoord.Play(simcoord.Graph(coord.Complete, generals...), 1, func(at coord.Place) coord.Process {
			var general coord.Synchronous = &agreement.Byzantine{Place: at, M: 1, Commander: coord.Number(1), Command: agreement.Attack}
			if at.Self() == coord.Number(3) {
				general = coward{general}
			}
			return synchronizer.NewAlpha(synchronizer.Job{Place: at, Algorithm: general, Ticks: 2})
		})
		fmt.Println(len(generals), "generals: 2 attacks:", outcomes[coord.Number(2)][0].Value == agreement.Attack)
	}
	// Output:
	// 4 generals: 2 attacks: true
	// 3 generals: 2 attacks: false
}
