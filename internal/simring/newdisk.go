package simring

import (
	"time"

	"github.com/kringle/kringle/testnet/sim"
)

// NewDisk returns an empty disk for a node outside any Ring. A write takes up to sync.
func NewDisk(node *sim.Node, sync time.Duration) *Disk {
	return &Disk{Sync: sync, platter: newPlatter(node.Rand().Uint64()), node: node}
}
