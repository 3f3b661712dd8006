package termination_test

import (
	"fmt"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/termination"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/simcoord"
)

// The Collatz sequence from 6, with each step taken by the next process.
func Example() {
	simcoord.Play(simcoord.Graph(coord.Ring, 1, 2, 3), 1, func(at coord.Place) coord.Process {
		at.Report = func(o coord.Outcome) { fmt.Println(o) }
		step := func(job coord.Message, send func(guid.ID, coord.Message), done func()) {
			defer done()
			switch fmt.Print(job.Value, " "); {
			case job.Value%2 == 0:
				send(at.Along(1), coord.Message{Kind: "step", Value: job.Value / 2})
			case job.Value > 1:
				send(at.Along(1), coord.Message{Kind: "step", Value: 3*job.Value + 1})
			}
		}
		return &termination.DijkstraScholten{Place: at, First: coord.Message{Kind: "step", Value: 6}, Work: step}
	})
	// Output: 6 3 10 5 16 8 4 2 1 terminated
}
