//go:build unix

package testnet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

func TestMoneyIsKeptWhilePeersAreKilled(t *testing.T) {
	t.Parallel()
	const accounts, opening = 8, 100
	r, ctx := startRing(t, testnet.ProcessConfig{Peers: 3})
	var open, audit kv.Txn
	for i := range accounts {
		open.Then = append(open.Then, kv.Op{Kind: kv.Put, Key: fmt.Sprint("account ", i), Value: fmt.Append(nil, opening)})
		audit.Then = append(audit.Then, kv.Op{Kind: kv.Get, Key: open.Then[i].Key})
	}
	var transfers, audits atomic.Int64
	for _, err := r.Client(1).Transact(ctx, open); err != nil; _, err = r.Client(1).Transact(ctx, open) {
		noError(t, ctx.Err())
	}
	transfer := func(tx *kv.Tx) error {
		amount := 1 + rand.IntN(9)
		for _, i := range rand.Perm(accounts)[:2] {
			text, err := tx.Get(open.Then[i].Key)
			if err != nil {
				return err
			}
			tx.Put(open.Then[i].Key, fmt.Append(nil, sure(strconv.Atoi(string(text)))+amount))
			amount = -amount
		}
		return nil
	}
	check := func(ctx context.Context, peer int) {
		result, err := r.Client(peer).Transact(ctx, audit)
		if err != nil {
			return
		}
		total := 0
		for _, balance := range result.Results {
			total += sure(strconv.Atoi(string(balance.Value)))
		}
		if audits.Add(1); total != accounts*opening {
			t.Errorf("the accounts hold %d", total)
		}
	}

	working, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	for caller := range 9 {
		all.Go(func() {
			for peer := 1 + caller%3; working.Err() == nil; time.Sleep(rand.N(10 * time.Millisecond)) {
				if caller < 3 {
					check(working, peer)
				} else if kv.Update(working, r.Client(peer), transfer) == nil {
					transfers.Add(1)
				}
			}
		})
	}
	progress := func() {
		for moved, seen := transfers.Load()+20, audits.Load()+5; transfers.Load() < moved || audits.Load() < seen; time.Sleep(10 * time.Millisecond) {
			noError(t, ctx.Err())
		}
	}
	for range *rounds {
		progress()
		victim := 1 + rand.IntN(3)
		noError(t, r.Kill(victim))
		progress()
		noError(t, r.Start(ctx, victim))
		noError(t, r.Settle(ctx))
	}
	progress()
	t.Logf("%d kills, %d transfers, %d audits", *rounds, transfers.Load(), audits.Load())
}
