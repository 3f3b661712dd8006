//go:build unix

package testnet_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kringle/kringle/client"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// roamingClient uses peer first, and moves to another when that fails.
func roamingClient(ctx context.Context, t *testing.T, r *testnet.Processes, first int) *client.Client {
	var endpoints []string
	for i := range r.Len() {
		s, err := r.Client((first-1+i)%r.Len() + 1).Status(ctx)
		noError(t, err)
		endpoints = append(endpoints, s.Services["api"])
	}
	c, err := client.New(strings.Join(endpoints, ","), r.Token)
	noError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestQueueAndLeaseOutlastTheirPeers(t *testing.T) {
	t.Parallel()
	const lease, waiters = 10 * time.Second, 6
	r, ctx := startRing(t, testnet.ProcessConfig{Peers: 3})
	c := roamingClient(ctx, t, r, 1)
	keys, err := c.HoldLease(ctx, lease)
	noError(t, err)
	_, err = c.Do(ctx, kv.Op{Kind: kv.Put, Key: "here", Lease: keys.Name()})
	noError(t, err)
	first, err := c.Lock(ctx, "job", kv.LockOptions{Lease: lease})
	noError(t, err)

	var all sync.WaitGroup
	turns := make(chan int, waiters)
	for i := range waiters {
		queued, c := make(chan struct{}), roamingClient(ctx, t, r, i%r.Len()+1)
		all.Go(func() {
			held, err := c.Lock(ctx, "job", kv.LockOptions{Lease: lease, Note: fmt.Sprint(i), Waiting: func(error) { close(queued) }})
			if err == nil {
				turns <- i
				err = held.Unlock()
			}
			if err != nil {
				t.Errorf("waiter %d: %v", i, err)
			}
		})
		<-queued
	}
	noError(t, r.Freeze(1))
	time.Sleep(lease + time.Second) // Whoever did not move to another peer has lost its place by now.
	noError(t, r.Thaw(1))
	noError(t, r.Settle(ctx))
	noError(t, r.Kill(2))
	noError(t, first.Unlock())
	all.Wait()
	close(turns)

	var order []int
	for i := range turns {
		order = append(order, i)
	}
	if len(order) != waiters || !slices.IsSorted(order) {
		t.Errorf("the turns were %v", order)
	}
	_, err = c.Get(ctx, "here")
	noError(t, err)
	noError(t, keys.Revoke())
	if _, err := c.Get(ctx, "here"); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("after the revocation: %v", err)
	}
}
