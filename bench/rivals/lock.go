//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
)

const lockName = "bench-lock"

// locker takes the one lock, and returns what releases it.
type locker func(context.Context) (unlock func() error, err error)

// handOvers has contenders take one lock and release it at once, again and again.
func (b *bench) handOvers(ctx context.Context, _ cluster, doors []door) error {
	d := doors[0]
	for _, contenders := range []int{4, 32} {
		row := fmt.Sprintf("lock hand-overs, %d contenders", contenders)
		turns, err := b.contend(ctx, d, contenders)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", row, d.name, err)
		}
		total := 0
		for _, n := range turns {
			total += n
		}
		rate := float64(total) / b.duration.Seconds()
		text := fmt.Sprintf("%s/s, %d to %d turns each", humanize.Comma(int64(rate)), slices.Min(turns), slices.Max(turns))
		b.table.add(figure{row, d.name, d.rival, rate, text})
	}
	return nil
}

// contend returns how often each contender had the lock after the warm-up.
func (b *bench) contend(ctx context.Context, d door, contenders int) ([]int, error) {
	turns, failures := make([]int, contenders), make([]error, contenders)
	from := time.Now().Add(b.warmUp)
	var all sync.WaitGroup
	for i := range turns {
		all.Go(func() { turns[i], failures[i] = takeTurns(ctx, d, i, from, from.Add(b.duration)) })
	}
	all.Wait()
	return turns, cmp.Or(failures...)
}

func takeTurns(ctx context.Context, d door, contender int, from, until time.Time) (turns int, err error) {
	lock, done, err := lockerOf(d, contender)
	if err != nil {
		return 0, err
	}
	defer done()
	for time.Now().Before(until) {
		unlock, err := lock(ctx)
		if err != nil {
			return 0, err
		}
		if now := time.Now(); now.After(from) && now.Before(until) {
			turns++
		}
		if err := unlock(); err != nil {
			return 0, err
		}
	}
	return turns, nil
}

// lockerOf gives each of etcd's contenders one session for all its turns, as its users do.
func lockerOf(d door, contender int) (lock locker, done func(), err error) {
	if etcd, ok := d.Target.(etcdTarget); ok {
		session, err := concurrency.NewSession(etcd.client, concurrency.WithTTL(int(kv.DefaultLease.Seconds())))
		if err != nil {
			return nil, nil, err
		}
		mutex := concurrency.NewMutex(session, lockName)
		lock = func(ctx context.Context) (func() error, error) {
			return func() error { return mutex.Unlock(ctx) }, mutex.Lock(ctx)
		}
		return lock, func() { _ = session.Close() }, nil
	}
	peers := d.Target.(kvload.Stores).Peers
	peer := peers[contender%len(peers)].(*client.Client)
	lock = func(ctx context.Context) (func() error, error) {
		held, err := peer.Lock(ctx, lockName, kv.LockOptions{})
		return func() error { return held.Unlock() }, err
	}
	return lock, func() {}, nil
}
