package dht_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// watchMany starts n watches, of keys and of prefixes in turn, and returns once all are
// established. The channel gets the number of a watch for each of its changes.
func watchMany(tb testing.TB, node *dht.Node, n int, key func(int) string) <-chan int {
	ctx, stop := context.WithCancel(context.Background())
	var established, ended sync.WaitGroup
	tb.Cleanup(func() {
		stop()
		ended.Wait()
	})
	changes := make(chan int, n)
	established.Add(n)
	for i := range n {
		ended.Go(func() {
			begun := sync.OnceFunc(established.Done)
			defer begun()
			for e, err := range node.Watch(ctx, key(i), i%2 == 0) {
				switch {
				case ctx.Err() != nil:
				case err != nil || e.Kind == kv.Gap:
					tb.Errorf("watch %d: %v, %v", i, e.Kind, err)
				case e.Kind == kv.Watching:
					begun()
				default:
					changes <- i
				}
			}
		})
	}
	established.Wait()
	return changes
}

func ownKey(i int) string { return fmt.Sprint("user/", i, "/") }

func TestGuestHoldsTenThousandWatches(t *testing.T) {
	const watches = 10_000
	ctx, r := bounded(t), testnet.ForTest(t, 1, dht.Config{})
	changes := watchMany(t, sure(r.Add(ctx, dht.ReadOnly)), watches, ownKey)
	for i := 0; i < watches; i += 111 {
		sure(r.Node(0).Put(ctx, ownKey(i), nil))
		select {
		case got := <-changes:
			if got != i {
				t.Fatalf("watch %d saw the change that was for %d", got, i)
			}
		case <-ctx.Done():
			t.Fatalf("watch %d saw no change", i)
		}
	}
}

func memoryInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}

// BenchmarkWatch times a put, until all watches of its key on another peer have reported it.
func BenchmarkWatch(b *testing.B) {
	same := func(int) string { return ownKey(0) }
	for _, c := range []struct {
		watches, matching int
		key               func(int) string
	}{{0, 0, ownKey}, {1, 1, ownKey}, {10_000, 1, ownKey}, {10_000, 10_000, same}} {
		b.Run(fmt.Sprintf("%d of %d watches", c.matching, c.watches), func(b *testing.B) {
			r := testnet.ForTest(b, 3, dht.Config{})
			before := memoryInUse()
			changes := watchMany(b, r.Node(1), c.watches, c.key)
			held := memoryInUse() - before
			for b.Loop() {
				sure(r.Node(0).Put(b.Context(), ownKey(0), []byte("value")))
				for range c.matching {
					<-changes
				}
			}
			if c.watches > 1 {
				b.ReportMetric(float64(held)/float64(c.watches), "B/watch")
			}
		})
	}
}
