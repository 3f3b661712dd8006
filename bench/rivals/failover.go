//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kringle/kringle/bench/kvload"
)

const (
	// probeKeys is enough keys to meet the arcs that one of Kringle's peers leads.
	probeKeys = 48
	// probeEvery is how often each key gets another put, so that no store is timed
	// by a client's time-out, or by a request that went to the lost leader.
	probeEvery = 25 * time.Millisecond
	probeLimit = 30 * time.Second
)

func (b *bench) failovers(ctx context.Context, c cluster, doors []door) error {
	for _, row := range []struct {
		name, title string
		strike      func(int) error
	}{
		{"kill", "writes resume after kill -9", c.kill},
		{"freeze", "writes resume after SIGSTOP", c.freeze},
	} {
		if !b.wants(row.name) {
			continue
		}
		var outages []time.Duration
		for range b.rounds {
			outage, err := b.failover(ctx, c, row.strike)
			if err != nil {
				return fmt.Errorf("%s: %w", row.title, err)
			}
			outages = append(outages, outage)
		}
		slices.Sort(outages)
		median := outages[len(outages)/2]
		text := fmt.Sprintf("median %v, worst %v", kvload.Round(median), kvload.Round(slices.Max(outages)))
		b.table.add(figure{row.title, doors[0].name, doors[0].rival, 1 / median.Seconds(), text})
	}
	return nil
}

// failover strikes the leader, and returns how long it is until every key takes a
// put again through another member.
func (b *bench) failover(ctx context.Context, c cluster, strike func(int) error) (time.Duration, error) {
	leader, err := c.leader(ctx)
	if err != nil {
		return 0, err
	}
	target, load := c.through((leader+1)%members), b.load(probeKeys, probeKeys)
	// Kringle's leaders move to the peer that asks, so the load goes through the one
	// to be struck. The other gets one put, which opens its connection.
	load.Duration = max(b.warmUp, time.Second)
	if _, err := load.Put(ctx, c.through(leader)); err != nil {
		return 0, err
	}
	if err := target.Put(ctx, 0, load.Key(0), nil); err != nil {
		return 0, err
	}
	if now, err := c.leader(ctx); err != nil || now != leader {
		return 0, errors.Join(err, errors.New("the leader changed before it was struck: run this row again"))
	}
	struck := time.Now()
	if err := strike(leader); err != nil {
		return 0, err
	}
	value := make([]byte, b.size)
	var probes sync.WaitGroup
	err = load.Each(ctx, func(ctx context.Context, caller, key int) error {
		ctx, succeed := context.WithTimeout(ctx, probeLimit)
		defer succeed()
		for ctx.Err() == nil {
			probes.Go(func() {
				if target.Put(ctx, caller, load.Key(key), value) == nil {
					succeed()
				}
			})
			select {
			case <-ctx.Done():
			case <-time.After(probeEvery):
			}
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("no put succeeded for %v", probeLimit)
		}
		return nil
	})
	outage := time.Since(struck)
	probes.Wait()
	return outage, errors.Join(err, c.restore(ctx, leader))
}
