package sim

import (
	"time"

	"github.com/kringle/kringle/guid"
)

// dialTrips is what a new connection costs: TCP, TLS and the peers' hello.
const dialTrips = 3

// CountDials makes the first message between this node and any other, but for
// those given, wait for a dial. Dials are otherwise free, because a record of
// all links would not fit a large world.
func (n *Node) CountDials(connected ...guid.ID) {
	n.links = map[guid.ID]time.Duration{}
	for _, peer := range connected {
		n.links[peer] = 0
	}
}

// dial opens the link to a peer if need be, and returns the wait until it is open.
func (n *Node) dial(peer *Node) time.Duration {
	if n.links == nil {
		if peer.links == nil {
			return 0
		}
		n, peer = peer, n
	}
	opens, ok := n.links[peer.id]
	if !ok {
		opens = n.world.now + dialTrips*2*n.Latency(peer)
		n.links[peer.id] = opens
	}
	return max(opens-n.world.now, 0)
}

// Connected implements proc.Network.
func (n *Node) Connected(peer guid.ID) bool {
	opens, ok := n.links[peer]
	return n.links == nil || ok && opens <= n.world.now
}

// Dial implements proc.Network.
func (n *Node) Dial(peer guid.ID) {
	if other := n.world.nodes[peer]; other != nil {
		n.dial(other)
	}
}
