package dht

import (
	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/tally"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// services holds what runs on top of every peer.
type services struct {
	kv.Basics
	multicast
	// keys is keyService with counters.
	keys       *tally.Store
	keyService *keys.Service
	coord      run.Host
	// replicas is nil on a guest.
	replicas ring.Setting
}

// startServices runs before the loop starts and before any peer is heard, so
// n.core is still nil.
func (n *Node) startServices(cfg *core.Config) {
	n.startStatus()
	n.startAdmin()
	n.startKeys(cfg)
	n.startReplicas()
	n.startCoord()
	n.startMulticast()
}
