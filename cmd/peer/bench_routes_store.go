package main

import (
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kringle/kringle/bench/routes"
	"github.com/kringle/kringle/internal/wire"
)

// Whole peers keep their disks in memory.
const (
	maxWholePeers = 10_000
	maxWholeKeys  = 200_000
)

func benchStoreChurn(c *cli.Context, lives []time.Duration) error {
	waits, err := spansFlag(c, "replace-after")
	if err != nil {
		return err
	}
	var stores []routes.Store
	for _, word := range listFlag(c, "replicas") {
		r, err := strconv.Atoi(word)
		if err != nil || r < 1 || r > wire.MaxReplicas {
			return usageErrorf("--replicas has %q; give 1 to %d", word, wire.MaxReplicas)
		}
		for _, wait := range waits {
			stores = append(stores, routes.Store{
				Replicas: r, ReplaceAfter: wait, KeysPerPeer: c.Int("keys"), Operations: c.Int("lookups"), Duration: c.Duration("duration"),
			})
		}
	}
	return simulate(c, func(ring routes.Ring) (all []routes.StoreResult, err error) {
		if ring.Nodes > maxWholePeers || ring.Nodes*c.Int("keys") > maxWholeKeys {
			return nil, usageErrorf("--replicas runs up to %d peers with %d keys in all; lower --nodes or --keys", maxWholePeers, maxWholeKeys)
		}
		for _, store := range stores {
			results, err := store.Run(c.Context, ring, lives)
			if err != nil {
				return nil, err
			}
			all = append(all, results...)
		}
		return all, nil
	}, routes.WriteStore, routes.StoreChart)
}
