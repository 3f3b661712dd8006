package pastry_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/testnet"
	"github.com/kringle/kringle/testnet/simpastry"
)

// desk keeps the names that are checked in at the keys of which its peer is the root.
type desk struct {
	pastry.Base
	guests map[string]bool
}

func newDesk(pastry.Peer) pastry.Application { return &desk{guests: map[string]bool{}} }

func (d *desk) Deliver(m pastry.Message) {
	// A message may come twice, so a repeat must change nothing.
	if name := string(m.Data); !d.guests[name] {
		d.guests[name] = true
		fmt.Println(name, "is guest", len(d.guests))
	}
}

var lobby = guid.Of([]byte("lobby"))

// Whichever peer sends them, messages for one key meet at one peer.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "ring")
	check(err)
	defer os.RemoveAll(dir)
	ring, err := testnet.StartLocal(ctx, dir, 3, dht.Config{})
	check(err)
	defer ring.Close()
	check(ring.Settle(ctx))

	for _, node := range ring.Nodes() {
		node.Register("desk", newDesk)
	}
	for i, name := range []string{"Ada", "Ben", "Cyd"} {
		_, err := ring.Node(i).Route(ctx, "desk", lobby, []byte(name))
		check(err)
	}
	// Output:
	// Ada is guest 1
	// Ben is guest 2
	// Cyd is guest 3
}

// The same application on a hundred simulated peers.
func Example_simulated() {
	ring := simpastry.New(1)
	for range 100 {
		_, err := ring.Join(newDesk)
		check(err)
	}
	for i, name := range []string{"Ada", "Ben", "Cyd"} {
		_, err := ring.Route(ring.Peers()[i], lobby, []byte(name))
		check(err)
	}
	// Output:
	// Ada is guest 1
	// Ben is guest 2
	// Cyd is guest 3
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
