package trial_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/coord/trial"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/testnet"
)

// sum adds up one number from each peer, in one tick on a complete graph.
type sum struct {
	coord.Place
	own int64
}

func (s sum) Send(int) (out []coord.Letter) {
	for _, peer := range s.Neighbours() {
		out = append(out, coord.Letter{Peer: peer, Message: coord.Message{Kind: "number", Value: s.own}})
	}
	return out
}

func (s sum) Receive(_ int, inbox []coord.Letter) {
	for _, l := range inbox {
		s.own += l.Value
	}
	s.Report(coord.Outcome{Kind: "sum", Value: s.own})
}

// A program of one's own, on three embedded nodes.
func Example_live() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "ring")
	check(err)
	defer os.RemoveAll(dir)
	ring, err := testnet.StartLocal(ctx, dir, 3, dht.Config{})
	check(err)
	defer ring.Close()
	check(ring.Settle(ctx))

	for i, node := range ring.Nodes() {
		check(node.RegisterProgram(trial.Program{
			Name:  "sum",
			Ticks: func(*coord.Graph) int { return 1 },
			New:   func(at coord.Place, _ []byte) coord.Synchronous { return sum{at, int64(10 + i)} },
		}))
	}
	report, err := ring.Node(0).Coordinate(ctx, trial.Spec{Algorithm: "sum", Topology: coord.Complete})
	check(err)
	for _, p := range report.Processes {
		fmt.Println(p.Outcome)
	}
	// Output:
	// sum value=33
	// sum value=33
	// sum value=33
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
