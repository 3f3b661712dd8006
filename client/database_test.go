package client_test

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
)

func TestASlowUpdateGetsPastAStreamOfPuts(t *testing.T) {
	c, key := open(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer cancel()
	written := make(chan struct{})
	writer.Go(func() {
		for ctx.Err() == nil {
			_, _ = c.Put(ctx, key, []byte("busy"))
			select {
			case written <- struct{}{}:
			default:
			}
		}
	})
	check(kv.Update(ctx, c, func(tx *kv.Tx) error {
		_, _ = tx.Get(key)
		// Unless the key is held, the second of these puts began after the read.
		for range 2 {
			select {
			case <-written:
			case <-time.After(200 * time.Millisecond):
			}
		}
		tx.Put(key+"done", nil)
		return nil
	}))
	must(c.Get(ctx, key+"done"))
}

func TestTransactionsInAFrameAndBeyond(t *testing.T) {
	c, prefix := open(t)
	for _, size := range []int{1, kv.MaxInline} {
		a, b, value := fmt.Sprint(prefix, size, "a"), fmt.Sprint(prefix, size, "b"), []byte(strings.Repeat("\xff", size))
		expiry := time.Now().Add(time.Hour).UnixMilli()
		write := kv.Txn{
			If:   []kv.Compare{{Key: a, If: kv.IfAbsent}, {Key: b, If: kv.IfAbsent}},
			Then: []kv.Op{{Kind: kv.Get, Key: a}, {Kind: kv.Put, Key: a, Value: value}, {Kind: kv.Put, Key: b, Value: value, ExpireAt: expiry}},
		}
		must(c.Transact(t.Context(), write))
		check(c.Remove(t.Context(), a))
		if r, err := c.Transact(t.Context(), write); !errors.Is(err, kv.ErrCondition) || r.Failed != 1 {
			t.Errorf("%d bytes: compare %d failed with %v", size, r.Failed, err)
		}
		r := must(c.Transact(t.Context(), kv.Txn{Then: []kv.Op{{Key: a}, {Key: b}, {Kind: kv.Stat, Key: b}}})).Results
		if r[0].Version != 0 || !slices.Equal(r[1].Value, value) || r[2].ExpireAt != expiry {
			t.Errorf("%d bytes: read version %d, %d bytes, expiry %d", size, r[0].Version, len(r[1].Value), r[2].ExpireAt)
		}
	}
}

func TestLeaseAndExpiryReachTheRingOnBothPaths(t *testing.T) {
	c, prefix := open(t)
	lease := must(c.HoldLease(t.Context(), time.Minute))
	expiry := time.Now().Add(time.Hour).UnixMilli()
	for _, size := range []int{1, kv.MaxInline + 1} {
		key := fmt.Sprint(prefix, size)
		must(c.Do(t.Context(), kv.Op{Kind: kv.Put, Key: key, Value: make([]byte, size), Lease: lease.Name(), ExpireAt: expiry}))
		if r := must(c.Do(t.Context(), kv.Op{Key: key})); !r.Leased || r.ExpireAt != expiry {
			t.Errorf("%d bytes: leased %t, expiry %d", size, r.Leased, r.ExpireAt)
		}
	}
	check(lease.Revoke())
	for item, err := range c.Range(t.Context(), kv.Range{Prefix: prefix}) {
		t.Errorf("%q has outlived its lease", must(item, err).Key)
	}
}

func TestManyWatchesShareFewConnections(t *testing.T) {
	const watches = 1500
	_, key := open(t)
	c := must(client.Open(peerDir))
	defer c.Close()
	before := accepted.Load()
	var established, all sync.WaitGroup
	for range watches {
		established.Add(1)
		all.Go(func() {
			ready := sync.OnceFunc(established.Done)
			defer ready()
			for e, err := range c.Watch(t.Context(), key, false) {
				if err != nil || e.Kind == kv.Gap {
					t.Errorf("%v, %v", e.Kind, err)
				}
				if ready(); e.Kind != kv.Watching || err != nil {
					return
				}
			}
		})
	}
	established.Wait()
	must(c.Put(t.Context(), key, nil))
	all.Wait()
	if n := accepted.Load() - before; n > 40 {
		t.Errorf("%d watches took %d connections", watches, n)
	}
}
