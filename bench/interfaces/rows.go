package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
)

const (
	key       = "key"
	callers   = 64
	usualSize = 128
)

// A value that Add can count on too.
var number = []byte("1")

// median times a call again and again, each time after prepare, if that is set.
func (b *bench) median(prepare, call func() error) (string, error) {
	var times []time.Duration
	for start := time.Now(); len(times) == 0 || time.Since(start) < b.each; {
		if prepare != nil {
			if err := prepare(); err != nil {
				return "", err
			}
		}
		began := time.Now()
		if err := call(); err != nil {
			return "", err
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return fmt.Sprintf("%.2f ms", times[len(times)/2].Seconds()*1000), nil
}

// operations are the median times of one caller.
func (b *bench) operations() []row {
	one := func(name string, op kv.Op) row {
		op.Key = key
		return row{name, func(ctx context.Context, d door, setup store) (string, error) {
			// A stale read may come before the first put has reached this peer's copy.
			for err := kv.ErrNotFound; op.Stale && errors.Is(err, kv.ErrNotFound); {
				if _, err = setup.Do(ctx, kv.Op{Kind: kv.Put, Key: key, Value: number}); err == nil {
					_, err = setup.Do(ctx, kv.Op{Kind: kv.Get, Key: key, Stale: true})
				}
			}
			return b.median(func() error {
				put, err := setup.Do(ctx, kv.Op{Kind: kv.Put, Key: key, Value: number})
				if op.If == kv.IfVersion {
					op.Version = put.Version
				}
				return err
			}, func() error { return d.do(ctx, op) })
		}}
	}
	return []row{
		one("get", kv.Op{Kind: kv.Get}),
		one("stale get", kv.Op{Kind: kv.Get, Stale: true}),
		one("stat", kv.Op{Kind: kv.Stat}),
		one("put", kv.Op{Kind: kv.Put, Value: number}),
		one("put if unchanged", kv.Op{Kind: kv.Put, Value: number, If: kv.IfVersion}),
		one("put with a TTL", kv.Op{Kind: kv.Put, Value: number, TTL: time.Hour}),
		one("add", kv.Op{Kind: kv.Add, Delta: 1}),
		one("touch", kv.Op{Kind: kv.Touch, TTL: time.Hour}),
		one("remove", kv.Op{Kind: kv.Remove}),
	}
}

// sizes are rates of puts and then gets.
func (b *bench) sizes() []row {
	rows := []row{b.rates("128 B, one hot key", kvload.Load{Callers: callers, Keys: 1, Size: usualSize})}
	for _, size := range []int{16, 4 << 10, 64 << 10, 1 << 20, 32 << 20, 1 << 30} {
		load, name := kvload.Load{Callers: callers, Keys: min(1000, 64<<20/size), Size: size}, humanize.IBytes(uint64(size))
		if size > kv.MaxInline {
			load.Callers, load.Keys, name = 1, 1, name+", one caller"
		}
		rows = append(rows, b.rates(name, load))
	}
	return rows
}

func (b *bench) rates(name string, load kvload.Load) row {
	load.Prefix, load.Duration = key, b.each
	return row{name, func(ctx context.Context, d door, setup store) (string, error) {
		if s, ok := d.(storeDoor); ok {
			s.Streamed = load.Size > kv.MaxInline
			d = s
		}
		if load.Keys > 1 {
			if err := load.Fill(ctx, through(setup)); err != nil {
				return "", err
			}
		}
		put, err := load.Put(ctx, d)
		if err != nil {
			return "", err
		}
		get, err := load.Get(ctx, d)
		if megabytes := float64(load.Size) / 1e6; load.Size >= 64<<10 {
			return fmt.Sprintf("%.0f / %.0f MB/s", put.Rate*megabytes, get.Rate*megabytes), err
		}
		return humanize.Comma(int64(put.Rate)) + " / " + humanize.Comma(int64(get.Rate)), err
	}}
}
