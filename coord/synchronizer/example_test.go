package synchronizer_test

import (
	"fmt"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/synchronizer"
	"github.com/kringle/kringle/testnet/simcoord"
)

// distance is breadth-first search, which is this simple only in lock-step: the
// tick in which the wave first arrives is the distance from the initiator.
type distance struct {
	coord.Place
	hops    int
	reached bool
}

func (d *distance) Send(tick int) (out []coord.Letter) {
	if d.reached && d.hops == tick-1 {
		for _, peer := range d.Neighbours() {
			out = append(out, coord.Letter{Peer: peer, Message: coord.Message{Kind: "wave"}})
		}
	}
	return out
}

func (d *distance) Receive(tick int, inbox []coord.Letter) {
	if !d.reached && len(inbox) > 0 {
		d.reached, d.hops = true, tick
		d.Report(coord.Outcome{Kind: "hops", Value: int64(tick)})
	}
}

func Example() {
	ring := simcoord.Graph(coord.Ring, 1, 2, 3, 4, 5)
	outcomes := simcoord.Play(ring, 1, func(at coord.Place) coord.Process {
		search := &distance{Place: at, reached: at.Initiator}
		return synchronizer.NewAlpha(synchronizer.Job{Place: at, Algorithm: search, Ticks: ring.Diameter()})
	})
	for _, id := range ring.Members[1:] {
		fmt.Println(coord.Name(id), "is at distance", outcomes[id][0].Value)
	}
	// Output:
	// 2 is at distance 1
	// 3 is at distance 2
	// 4 is at distance 2
	// 5 is at distance 1
}
