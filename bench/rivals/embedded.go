//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/testnet"
)

const (
	embeddedPeers = 16
	// embeddedKeys is small, as kad-dht's defaults take long to store them.
	embeddedKeys = 2000
)

// embedded measures peers in this process, with callers spread over all of them.
func (b *bench) embedded(ctx context.Context) error {
	for _, setup := range kadSetups {
		if b.wants(setup.row) && !b.alone {
			if err := b.embeddedKad(ctx, setup); err != nil {
				return fmt.Errorf("%s: %w", setup.name, err)
			}
			debug.FreeOSMemory()
		}
	}
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ring, err := testnet.StartLocal(starting, dir, embeddedPeers, dht.Config{ReplaceAfter: 30 * time.Second})
	if err != nil {
		return err
	}
	defer ring.Close()
	if err := ring.Settle(starting); err != nil {
		return err
	}
	var peers kvload.Stores
	for _, node := range ring.Nodes() {
		peers.Peers = append(peers.Peers, node)
	}
	return b.embeddedRates(ctx, door{"Kringle", false, peers})
}

func (b *bench) embeddedKad(ctx context.Context, setup kadSetup) error {
	k := &kadTarget{get: setup.get}
	defer k.close()
	if err := k.start(ctx, setup.options); err != nil {
		return err
	}
	return b.embeddedRates(ctx, door{setup.name, true, k})
}

func (b *bench) embeddedRates(ctx context.Context, d door) error {
	load := b.load(callers, embeddedKeys)
	if err := load.Fill(ctx, d); err != nil {
		return err
	}
	if err := b.rate(ctx, "16 embedded peers, put", d, load, kvload.Load.Put); err != nil {
		return err
	}
	return b.rate(ctx, "16 embedded peers, get", d, load, kvload.Load.Get)
}
