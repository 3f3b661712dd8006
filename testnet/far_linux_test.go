package testnet_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/namespace"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/testnet"
)

var far = flag.Duration("far", 0, "run a ring with 150 ms between its sites under load for so long, and log its speed")

func TestSitesFarApartSeeNoFalseFailover(t *testing.T) {
	if *far == 0 {
		t.Skip("needs -far")
	}
	if !namespace.Enter(t, "-peer", *binary, "-far", far.String(), "-mbits", fmt.Sprint(*mbits)) {
		return
	}
	const sites = 3
	l := newLAN(t, sites)
	d := l.setApart(sites)
	r, _ := l.start(sites)
	ctx, stop := context.WithTimeout(t.Context(), *far+5*time.Minute)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	for n := 1; n <= sites; n++ {
		watchers.Go(func() {
			for e, err := range r.Client(n).Events(ctx, false) {
				if err == nil && e.Kind == ring.EventDead {
					t.Errorf("at %s, peer %d took %s for dead", e.Time.Format(time.StampMilli), n, e.Peer.Short())
				}
			}
		})
	}
	moveLargeValue(ctx, t, r)
	d.rough.Store(true)
	var callers sync.WaitGroup
	for n := 1; n <= sites; n++ {
		callers.Go(func() { timeCalls(ctx, t, r, n) })
	}
	callers.Wait()
}

func moveLargeValue(ctx context.Context, t *testing.T, r *testnet.Processes) {
	size := *mbits * 2_500_000 // 20 s of the line
	rate := func(since time.Time) float64 { return 8 * float64(size) / 1e6 / time.Since(since).Seconds() }
	began := time.Now()
	_, err := r.Client(2).Write(ctx, kv.Op{Kind: kv.Put, Key: "large"}, io.LimitReader(rand.Reader, size), size)
	noError(t, err)
	t.Logf("a large put: %.1f Mbit/s", rate(began))
	value, err := r.Client(3).Open(ctx, kv.Op{Key: "large"})
	noError(t, err)
	defer value.Close()
	if got := sure(io.Copy(io.Discard, value)); got != size {
		t.Fatalf("read %d bytes", got)
	}
}

func timeCalls(ctx context.Context, t *testing.T, r *testnet.Processes, n int) {
	took := map[kv.Kind][]time.Duration{}
	for i, end := 0, time.Now().Add(*far); time.Now().Before(end); i++ {
		key := fmt.Sprint(n, "/", i)
		for _, op := range []kv.Op{{Kind: kv.Put, Key: key, Value: []byte("value")}, {Kind: kv.Get, Key: key}} {
			began := time.Now()
			if _, err := r.Client(n).Do(ctx, op); err != nil {
				t.Errorf("peer %d: %v", n, err)
				return
			}
			took[op.Kind] = append(took[op.Kind], time.Since(began).Round(time.Millisecond))
		}
	}
	for kind, times := range took {
		slices.Sort(times)
		t.Logf("peer %d, %d %s: median %v, slowest %v", n, len(times), map[kv.Kind]string{kv.Put: "puts", kv.Get: "gets"}[kind], times[len(times)/2], times[len(times)-1])
	}
}
