package routes

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/kringle/kringle/bench/progress"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/testnet"
)

// RealResult describes routing among real peers, as a check on the simulator.
type RealResult struct {
	Mean      float64 `json:"mean"`
	Misrouted int     `json:"misrouted"`
}

// RealHops traces lookups in a ring of whole peers in this process, with libp2p
// on loopback. Their GUIDs are drawn afresh, so the seed does not replay it.
func RealHops(ctx context.Context, spec Ring, lookups int) (*RealResult, error) {
	dir, err := os.MkdirTemp("", "kringle-hops-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	bar := progress.New(spec.Progress, "real peers", lookups)
	defer bar.Done()
	bar.Set(0)
	// The store's own lookups would otherwise warm the peers.
	local, err := testnet.StartLocal(ctx, dir, spec.Nodes, dht.Config{Remember: -1})
	if err != nil {
		return nil, err
	}
	defer local.Close()
	settling, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	if err := local.Settle(settling); err != nil {
		return nil, err
	}

	nodes := local.Nodes()
	var ids []guid.ID
	for _, n := range nodes {
		ids = append(ids, n.ID())
	}
	res, hops := &RealResult{}, 0
	for i := range lookups {
		at, err := nodes[i%len(nodes)].Locate(ctx, fmt.Sprint(spec.Seed, "/", i))
		if err != nil {
			return nil, err
		}
		if hops += len(at.Route) - 1; at.Route[len(at.Route)-1] != slices.MinFunc(ids, at.GUID.Nearer) {
			res.Misrouted++
		}
		bar.Set(i)
	}
	res.Mean = ratio(hops, lookups)
	return res, nil
}
