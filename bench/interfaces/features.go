package main

import (
	"context"
	"fmt"
	"time"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
)

// features are the median times of one caller, each on a small and a large input. A row's
// name starts with its group, for -rows.
func (b *bench) features() []row {
	return []row{
		b.txn("txn: 2 puts", kv.Put, 2, usualSize),
		b.txn("txn: 1,000 puts", kv.Put, 1000, usualSize),
		b.txn("txn: 8 puts of 1 MiB", kv.Put, 8, kv.MaxInline),
		b.txn("txn: 2 gets", kv.Get, 2, usualSize),
		b.txn("txn: 1,000 gets", kv.Get, 1000, usualSize),
		b.list("list: 1,000 keys", 1000, usualSize, kv.Range{}),
		b.list("list: 50 of 10,000 keys", 10_000, usualSize, kv.Range{Limit: 50}),
		b.list("list: 1,000 keys with values", 1000, usualSize, kv.Range{Values: true}),
		b.list("list: 100 values of 60 kB", 100, 60_000, kv.Range{Values: true}),
		b.removePrefix("list: remove 10 keys", 10),
		b.removePrefix("list: remove 1,000 keys", 1000),
		b.watch("watch: put until a watcher has it", 1),
		b.watch("watch: the same with 60 kB", 60_000),
		b.initial("watch: start with 1,000 keys", 1000),
		{"lock: lock and unlock", func(ctx context.Context, d door, _ store) (string, error) {
			return b.median(nil, func() error { return d.lock(ctx, key) })
		}},
		b.readLock("lock: read a holder", 0),
		b.readLock("lock: read 200 waiters", 200),
		b.renew("lease: renew 1,000 keys", 1000),
		b.revoke("lease: revoke 1 key", 1),
		b.revoke("lease: revoke 1,000 keys", 1000),
		b.channel("channel: publish until a subscriber has it", 1),
		b.channel("channel: the same with 500 kB", 500_000),
	}
}

// fill stores keys under a prefix.
func fill(ctx context.Context, setup store, prefix string, keys, size int, lease string) (kvload.Load, error) {
	load, value := kvload.Load{Callers: callers, Keys: keys, Prefix: prefix + "/"}, text(size)
	return load, load.Each(ctx, func(ctx context.Context, _, i int) error {
		_, err := setup.Do(ctx, kv.Op{Kind: kv.Put, Key: load.Key(i), Value: value, Lease: lease})
		return err
	})
}

// text returns a value that takes one line in any interface.
func text(size int) []byte {
	value := make([]byte, size)
	for i := range value {
		value[i] = 'a' + byte(i%26)
	}
	return value
}

// counted turns a wrong number into an error.
func counted(want int) func(got int, err error) error {
	return func(got int, err error) error {
		if err == nil && got != want {
			return fmt.Errorf("got %d, not %d", got, want)
		}
		return err
	}
}

func (b *bench) txn(name string, kind kv.Kind, keys, size int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		load, err := fill(ctx, setup, b.unique(), keys, size, "")
		if err != nil {
			return "", err
		}
		ops := make([]kv.Op, keys)
		for i := range ops {
			ops[i] = kv.Op{Kind: kind, Key: load.Key(i)}
			if kind == kv.Put {
				ops[i].Value = text(size)
			}
		}
		return b.median(nil, func() error { return d.transact(ctx, ops) })
	}}
}

func (b *bench) list(name string, keys, size int, r kv.Range) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		load, err := fill(ctx, setup, b.unique(), keys, size, "")
		if err != nil {
			return "", err
		}
		want := keys
		if r.Limit > 0 {
			want = r.Limit
		}
		r.Prefix = load.Prefix
		return b.median(nil, func() error { return counted(want)(d.list(ctx, r)) })
	}}
}

func (b *bench) removePrefix(name string, keys int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		var load kvload.Load
		return b.median(func() (err error) {
			load, err = fill(ctx, setup, b.unique(), keys, usualSize, "")
			return err
		}, func() error { return counted(keys)(d.removePrefix(ctx, load.Prefix)) })
	}}
}

func (b *bench) readLock(name string, waiters int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		lock := b.unique()
		for i := range waiters + 1 {
			// All but the first fail, and stay in the queue.
			_, _ = setup.Lease(ctx, kv.LeaseOp{Step: kv.Queue, Name: lock, Holder: fmt.Sprint("holder-", i), TTL: time.Hour})
		}
		return b.median(nil, func() error { return counted(waiters)(d.waiters(ctx, lock)) })
	}}
}

func (b *bench) leased(ctx context.Context, setup store, keys int) (lease string, err error) {
	lease = b.unique()
	if err := setup.Leases().GrantLease(ctx, lease, time.Hour); err != nil {
		return "", err
	}
	_, err = fill(ctx, setup, lease, keys, usualSize, lease)
	return lease, err
}

func (b *bench) renew(name string, keys int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		lease, err := b.leased(ctx, setup, keys)
		if err != nil {
			return "", err
		}
		return b.median(nil, func() error { return d.renew(ctx, lease) })
	}}
}

func (b *bench) revoke(name string, keys int) row {
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		var lease string
		return b.median(func() (err error) {
			lease, err = b.leased(ctx, setup, keys)
			return err
		}, func() error { return d.revoke(ctx, lease) })
	}}
}
