package dht_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/dht"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet"
)

// longest bounds each test's waits. Only a failing test waits that long.
const longest = 2 * time.Minute

var loopback = []string{"127.0.0.1:0"}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), longest)
	t.Cleanup(cancel)
	return ctx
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

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longest); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func waitStopped(t *testing.T, n *dht.Node) {
	t.Helper()
	select {
	case <-n.Done():
	case <-time.After(longest):
		t.Fatal("the peer runs on")
	}
}

// startReady starts a peer outside any testnet.
func startReady(t *testing.T, cfg dht.Config) *dht.Node {
	t.Helper()
	n, err := dht.Start(bounded(t), cfg)
	noError(t, err)
	t.Cleanup(n.Abort)
	noError(t, n.WaitReady(bounded(t)))
	return n
}

func seedKey(i int) string { return fmt.Sprint("seed ", i) }

const seedKeys = 64

// eachSeed runs an operation on all seed keys.
func eachSeed(t *testing.T, n *dht.Node, kind kv.Kind) {
	t.Helper()
	g, ctx := errgroup.WithContext(bounded(t))
	for i := range seedKeys {
		g.Go(func() error {
			op := kv.Op{Kind: kind, Key: seedKey(i)}
			if kind == kv.Put {
				op.Value = []byte(op.Key)
			}
			r, err := insist(ctx, n, op)
			if err == nil && kind == kv.Get && string(r.Value) != op.Key {
				err = fmt.Errorf("%q holds %q", op.Key, r.Value)
			}
			return err
		})
	}
	noError(t, g.Wait())
}

// insist runs an operation that is safe to repeat. A busy machine may make a
// sound ring say "not done", so that is tried again.
func insist(ctx context.Context, n *dht.Node, op kv.Op) (kv.Result, error) {
	r, err := n.Do(ctx, op)
	for tries := 0; tries < 5 && inDoubt(err); tries++ {
		r, err = n.Do(ctx, op)
	}
	return r, err
}

// onSteadyRing runs a check that holds only while no peer is suspected. A busy
// machine makes peers suspect each other, and only then is it run again.
func onSteadyRing(t *testing.T, r *testnet.Local, check func() error) {
	t.Helper()
	for tries := 0; ; tries++ {
		since := time.Now().Add(-10 * time.Second) // A suspicion may be under way.
		err := check()
		if err == nil {
			return
		}
		if _, shaken := sawSince(r, since, dht.EventSuspected, dht.EventDead); !shaken || tries == 3 {
			t.Fatal(err)
		}
		noError(t, r.Settle(bounded(t)))
	}
}

func inDoubt(err error) bool {
	return errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrUnknown)
}

func idsOf(nodes []*dht.Node) (ids []guid.ID) {
	for _, n := range nodes {
		ids = append(ids, n.ID())
	}
	return ids
}

// sawSince reports whether any peer has seen an event of these kinds.
func sawSince(r *testnet.Local, since time.Time, kinds ...dht.EventKind) (dht.Event, bool) {
	for _, n := range r.Nodes() {
		for _, e := range n.RecentEvents() {
			if e.Time.After(since) && slices.Contains(kinds, e.Kind) {
				return e, true
			}
		}
	}
	return dht.Event{}, false
}
