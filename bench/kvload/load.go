// Package kvload puts a closed-loop load on a key-value store and measures it.
// It serves "peer bench kv" and the comparison with other stores alike.
package kvload

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Target is a store under load. A caller is a number from 0, by which a target
// may pick one of several connections.
type Target interface {
	Put(ctx context.Context, caller int, key string, value []byte) error
	// Get reads the whole value, and returns its size.
	Get(ctx context.Context, caller int, key string) (size int64, err error)
}

// Load is a number of callers, each of which waits for one answer before it asks
// for the next, on keys drawn uniformly.
type Load struct {
	Callers int
	// Keys is the number of keys, whose names start with Prefix.
	Keys   int
	Prefix string
	// Size is the length of each value.
	Size int
	// Duration is how long callers start new calls.
	Duration time.Duration
}

// Result is what a run measured.
type Result struct {
	Op      string  `json:"op"`
	Callers int     `json:"callers"`
	Size    int     `json:"size"`
	Calls   int64   `json:"calls"`
	Rate    float64 `json:"per_second"`
	// P50 and P99 are latencies, to within 1%.
	P50 time.Duration `json:"p50_ns"`
	P99 time.Duration `json:"p99_ns"`
}

// Key returns the name of key number i.
func (l Load) Key(i int) string { return l.Prefix + strconv.Itoa(i) }

// values are random, so that no store gains by compressing them. Each key gets
// another part of one buffer.
func (l Load) values() func(key int) []byte {
	const shifts = 1 << 20
	pool := make([]byte, l.Size+shifts)
	_, _ = rand.Read(pool)
	return func(key int) []byte {
		at := key * 4099 % shifts
		return pool[at : at+l.Size : at+l.Size]
	}
}

// Each calls f once for each key, with all callers at work.
func (l Load) Each(ctx context.Context, f func(ctx context.Context, caller, key int) error) error {
	var next atomic.Int64
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range l.Callers {
		callers.Go(func() error {
			for key := int(next.Add(1)) - 1; key < l.Keys; key = int(next.Add(1)) - 1 {
				if err := f(ctx, caller, key); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return callers.Wait()
}

// Fill puts each key once.
func (l Load) Fill(ctx context.Context, t Target) error {
	value := l.values()
	return l.Each(ctx, func(ctx context.Context, caller, key int) error { return t.Put(ctx, caller, l.Key(key), value(key)) })
}

// Put measures puts. Any error ends the run, so failures never count as speed.
func (l Load) Put(ctx context.Context, t Target) (Result, error) {
	value := l.values()
	return l.measure(ctx, "put", func(ctx context.Context, caller, key int) error { return t.Put(ctx, caller, l.Key(key), value(key)) })
}

// Get measures gets of the keys that Fill has put.
func (l Load) Get(ctx context.Context, t Target) (Result, error) {
	return l.measure(ctx, "get", func(ctx context.Context, caller, key int) error {
		size, err := t.Get(ctx, caller, l.Key(key))
		if err == nil && size != int64(l.Size) {
			err = fmt.Errorf("key %s has %d bytes, not the %d that were put", l.Key(key), size, l.Size)
		}
		return err
	})
}

func (l Load) measure(ctx context.Context, op string, call func(ctx context.Context, caller, key int) error) (Result, error) {
	latencies, began := new(histogram), time.Now()
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range l.Callers {
		callers.Go(func() error {
			// A context of its own keeps callers from queueing on one channel's lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for now := time.Since(began); ; {
				if err := call(ctx, caller, mathrand.IntN(l.Keys)); err != nil {
					return err
				}
				asked := now
				now = time.Since(began)
				if latencies.add(now - asked); now >= l.Duration {
					return nil
				}
			}
		})
	}
	if err := callers.Wait(); err != nil {
		return Result{}, err
	}
	calls := latencies.count()
	return Result{
		Op: op, Callers: l.Callers, Size: l.Size, Calls: calls, Rate: float64(calls) / time.Since(began).Seconds(),
		P50: latencies.quantile(0.5), P99: latencies.quantile(0.99),
	}, nil
}
