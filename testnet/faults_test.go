//go:build unix

package testnet_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

var (
	rounds = flag.Int("rounds", 4, "how many faults each test of real processes injects")
	binary = flag.String("peer", "", "a built peer program (default: build it)")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *binary == "" {
		dir := sure(os.MkdirTemp("", "peer"))
		defer os.RemoveAll(dir)
		*binary = sure(testnet.Build(dir))
	}
	m.Run()
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startRing returns a ring, and a context that only a failing test outlasts.
func startRing(t *testing.T, cfg testnet.ProcessConfig) (*testnet.Processes, context.Context) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute+time.Duration(*rounds)*20*time.Second)
	t.Cleanup(cancel)
	cfg.Binary, cfg.Dir, cfg.ReplaceAfter = *binary, t.TempDir(), time.Second
	cfg.Exited = func(n int, err error) { t.Errorf("peer %d ended by itself: %v", n, err) }
	r, err := testnet.StartProcesses(ctx, cfg)
	noError(t, err)
	t.Cleanup(r.Close)
	return r, ctx
}

// callsPerKey keeps the checker's search small, even if all have unknown outcomes.
const callsPerKey = 16

// callers uses a ring through all its peers, and records what it is told.
type callers struct {
	ring  *testnet.Processes
	began time.Time
	calls atomic.Int64
	// acknowledged counts the writes that succeeded.
	acknowledged atomic.Int64

	mu      sync.Mutex
	history simring.History
	seen    map[string]kv.Version
	doubts  int
}

func keyOf(call int64) string { return fmt.Sprint("register ", call/callsPerKey) }

// call gives up soon, so that a frozen peer does not stop all callers.
func (c *callers) call(ctx context.Context) {
	n := c.calls.Add(1)
	op := kv.Op{Kind: kv.Put, Key: keyOf(n), Value: fmt.Appendf(nil, "%08d", n)}
	switch dice := rand.IntN(10); {
	case dice < 4:
		op = kv.Op{Kind: kv.Get, Key: op.Key}
	case dice == 4:
		op = kv.Op{Kind: kv.Remove, Key: op.Key}
	case dice < 7:
		c.mu.Lock()
		if op.If, op.Version = kv.IfVersion, c.seen[op.Key]; op.Version == 0 {
			op.If = kv.IfAbsent
		}
		c.mu.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = c.do(ctx, 1+rand.IntN(c.ring.Len()), op, repeats[rand.IntN(len(repeats))])
}

// repeats makes values of each size that is stored in a way of its own.
var repeats = slices.Concat(slices.Repeat([]int{1}, 30), slices.Repeat([]int{1000}, 16), []int{40_000, 40_000, 40_000, 150_000})

// do records one operation. A put repeats its value, and is recorded without the repeats.
func (c *callers) do(ctx context.Context, peer int, op kv.Op, times int) error {
	const short = 8
	c.mu.Lock()
	end := c.history.Begin(op, time.Since(c.began))
	c.mu.Unlock()
	op.Value = bytes.Repeat(op.Value, times)
	r, err := c.ring.Client(peer).Do(ctx, op)
	if times = len(r.Value) / short; slices.Contains(repeats, times) && bytes.Equal(r.Value, bytes.Repeat(r.Value[:short], times)) {
		r.Value = bytes.Clone(r.Value[:short])
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	end(simring.ResultOf(r, err), time.Since(c.began))
	if err == nil && op.Kind == kv.Put {
		c.seen[op.Key] = r.Version
		c.acknowledged.Add(1)
	}
	if errors.Is(err, kv.ErrUnknown) {
		c.doubts++
	}
	return err
}

// underFaults injects each fault in turn under load, and then wants one settled
// ring and a linearizable history, up to a last read of every key.
func underFaults(ctx context.Context, t *testing.T, r *testnet.Processes, faults ...func(order []int) (mend func())) {
	c := &callers{ring: r, began: time.Now(), seen: map[string]kv.Version{}}
	calling, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	for range 12 {
		all.Go(func() {
			for ; calling.Err() == nil; time.Sleep(rand.N(40 * time.Millisecond)) {
				c.call(calling)
			}
		})
	}
	for round := range *rounds {
		for enough := c.acknowledged.Load() + 30; c.acknowledged.Load() < enough; time.Sleep(10 * time.Millisecond) {
			if ctx.Err() != nil {
				t.Fatalf("writes did not resume before round %d", round)
			}
		}
		order := rand.Perm(r.Len())
		for i := range order {
			order[i]++
		}
		mend := faults[round%len(faults)](order)
		time.Sleep(500*time.Millisecond + rand.N(3*time.Second)) // Some end before a peer is replaced, and some after.
		mend()
	}
	noError(t, r.Settle(ctx))
	stop()
	all.Wait()
	for call := int64(0); call <= c.calls.Load(); {
		err := c.do(ctx, 1+rand.IntN(r.Len()), kv.Op{Key: keyOf(call)}, 1)
		if err == nil || errors.Is(err, kv.ErrNotFound) {
			call += callsPerKey
		} else if ctx.Err() != nil {
			t.Fatalf("the last read of %s: %v", keyOf(call), err)
		}
	}
	noError(t, c.history.Check())
	t.Logf("%d faults, %d calls, %d puts acknowledged, %d outcomes unknown", *rounds, c.calls.Load(), c.acknowledged.Load(), c.doubts)
}

func TestLinearizableUnderKillsAndFreezes(t *testing.T) {
	t.Parallel()
	r, ctx := startRing(t, testnet.ProcessConfig{Peers: 4})
	strike := func(victims int, how func(int) error) func([]int) func() {
		return func(order []int) func() {
			for _, n := range order[:victims] {
				noError(t, how(n))
			}
			return func() {
				for _, n := range order[:victims] {
					noError(t, r.Launch(n))
				}
			}
		}
	}
	underFaults(ctx, t, r, strike(1, r.Kill), strike(1, r.Freeze), strike(4, r.Kill), strike(2, r.Freeze), strike(2, r.Kill))
}

// handOverLock cuts peer 1 off, and wants its lock's holder to know before a
// contender at peer 2 gets the lock.
func handOverLock(ctx context.Context, t *testing.T, r *testnet.Processes, cutOff func()) {
	options := kv.LockOptions{Lease: 4 * time.Second}
	first, err := r.Client(1).Lock(ctx, "job", options)
	noError(t, err)
	cutOff()
	second, err := r.Client(2).Lock(ctx, "job", options)
	noError(t, err)
	if cause := context.Cause(first.Context()); !errors.Is(cause, kv.ErrLeaseLost) || second.Token() <= first.Token() {
		t.Errorf("token %d followed %d, whose holder had heard: %v", second.Token(), first.Token(), cause)
	}
	_ = second.Unlock()
}

func TestLockOfAFrozenPeerIsLostBeforeItIsTaken(t *testing.T) {
	t.Parallel()
	r, ctx := startRing(t, testnet.ProcessConfig{Peers: 3})
	handOverLock(ctx, t, r, func() { noError(t, r.Freeze(1)) })
}
