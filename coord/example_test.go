package coord_test

import (
	"fmt"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet/simcoord"
)

// census counts a ring's processes by sending one message round it.
type census struct{ coord.Place }

func (c census) Start() {
	if c.Initiator {
		c.Send(c.Along(1), coord.Message{Kind: "count", Value: 1})
	}
}

func (c census) Receive(_ guid.ID, m coord.Message) {
	if c.Initiator {
		c.Report(coord.Outcome{Kind: "counted", Value: m.Value})
		return
	}
	m.Value++
	c.Send(c.Along(1), m)
}

func Example() {
	ring := simcoord.Graph(coord.Ring, 3, 7, 5)
	outcomes := simcoord.Play(ring, 1, func(at coord.Place) coord.Process { return census{at} })
	fmt.Println(outcomes[coord.Number(3)])
	// Output: [counted value=3]
}
