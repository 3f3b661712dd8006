//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
)

const hotKeys = 10

// pairTarget makes each put a transaction that compares and writes two keys.
type pairTarget struct {
	kvload.Target
	load kvload.Load
}

func (b *bench) transactions(ctx context.Context, _ cluster, doors []door) error {
	for _, keys := range []int{rateKeys, hotKeys} {
		d, load := doors[0], b.load(callers, keys)
		if err := load.Fill(ctx, d); err != nil {
			return err
		}
		d.Target = pairTarget{d.Target, load}
		if err := b.rate(ctx, fmt.Sprintf("transaction on 2 of %d keys, 64 callers", keys), d, load, kvload.Load.Put); err != nil {
			return err
		}
	}
	return nil
}

func (t pairTarget) Put(ctx context.Context, caller int, key string, value []byte) error {
	other := key
	for other == key {
		other = t.load.Key(rand.IntN(t.load.Keys))
	}
	if etcd, ok := t.Target.(etcdTarget); ok {
		present := func(key string) clientv3.Cmp { return clientv3.Compare(clientv3.Version(key), ">", 0) }
		r, err := etcd.client.Txn(ctx).If(present(key), present(other)).
			Then(clientv3.OpPut(key, string(value)), clientv3.OpPut(other, string(value))).Commit()
		if err == nil && !r.Succeeded {
			return kv.ErrCondition
		}
		return err
	}
	peers := t.Target.(kvload.Stores).Peers
	_, err := peers[caller%len(peers)].(kv.Transactor).Transact(ctx, kv.Txn{
		If:   []kv.Compare{{Key: key, If: kv.IfPresent}, {Key: other, If: kv.IfPresent}},
		Then: []kv.Op{{Kind: kv.Put, Key: key, Value: value}, {Kind: kv.Put, Key: other, Value: value}},
	})
	return err
}
