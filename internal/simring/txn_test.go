package simring_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/testnet/sim"
)

// txnRing is a calm ring whose peers run transactions.
func txnRing(t *testing.T, peers int, meddle func(*wire.Op)) *tasks {
	r := withTasks(&simring.Trial{Ring: simring.New(1, core.Config{})}, map[string]int{}, meddle)
	t.Cleanup(r.close)
	must(t, r.Grow(peers))
	return r
}

func putAll(value []byte, keys ...string) (txn kv.Txn) {
	for _, key := range keys {
		txn.Then = append(txn.Then, kv.Op{Kind: kv.Put, Key: key, Value: value})
	}
	return txn
}

func numberedKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key", i))
	}
	return keys
}

func TestPeerThatDiesInATransactionBlocksItsKeysUnderTwoSeconds(t *testing.T) {
	names := numberedKeys(6)
	for step, want := range map[kv.Kind]string{wire.Commit: "old", wire.Resolve: "new"} {
		for victim := range 3 {
			var r *tasks
			armed := false
			r = txnRing(t, 3, func(op *wire.Op) {
				if armed && op.Kind == step {
					armed = false
					op.Kind = kv.Stat // It is never sent.
					r.After(0, r.Peers[victim].Crash)
				}
			})
			must(t, r.run(func(task keys.Task) error { _, err := task.Transact(putAll([]byte("old"), names...)); return err }))
			r.Run(time.Second)
			armed = true
			r.schedulers[r.Peers[victim]].Go(func(task keys.Task) { _, _ = task.Transact(putAll([]byte("new"), names...)) })
			r.RunUntil(func() bool { return !r.Peers[victim].Up() }, time.Second)
			died, survivor := r.Now(), r.Peers[(victim+1)%3]
			all(t, r.Ring, survivor, len(names), get, func(_ string, result wire.Result) bool { return string(result.Value) == want })
			if blocked := r.Now() - died; blocked > 2*time.Second {
				t.Errorf("after the death of peer %d at step %d, the keys were blocked for %v", victim, step, blocked)
			}
			r.Run(5 * time.Second)
			must(t, leftOfTransactions(survivor))
		}
	}
}

func TestNoTransactionStarvesOnHotKeys(t *testing.T) {
	r, names := txnRing(t, 3, nil), numberedKeys(4)
	turns, end := make([]int, 24), r.Now()+5*time.Second
	for caller := range turns {
		// Callers want from one key to all of them, in any order, and one in six only reads.
		r.schedulers[r.Peers[caller%3]].Go(func(task keys.Task) {
			for r.Now() < end {
				var txn kv.Txn
				for _, i := range r.Rand().Perm(len(names))[:1+caller%len(names)] {
					op := kv.Op{Kind: kv.Put, Key: names[i]}
					if caller%6 == 0 {
						op.Kind = kv.Get
					}
					txn.Then = append(txn.Then, op)
				}
				began := r.Now()
				if _, err := task.Transact(txn); err != nil || r.Now()-began > time.Second {
					t.Errorf("caller %d waited for %v: %v", caller, r.Now()-began, err)
					return
				}
				turns[caller]++
			}
		})
	}
	r.Run(7 * time.Second)
	if slices.Min(turns) < 10 {
		t.Errorf("the callers had %v turns", turns)
	}
	must(t, leftOfTransactions(r.Peers[0]))
}

func TestSlowTransactionIsNotGivenUp(t *testing.T) {
	commits := 0
	r := txnRing(t, 3, func(op *wire.Op) {
		if op.Kind == wire.Commit {
			commits++
		}
	})
	// It reads its thousand keys in several rounds, and each round trip takes long.
	r.Latency = func(_, _ *sim.Node) time.Duration { return 100 * time.Millisecond }
	r.Run(10 * time.Second)
	names := numberedKeys(1000)
	txn := putAll(make([]byte, 8<<20/len(names)), names...)
	for _, key := range names {
		txn.Then = append(txn.Then, kv.Op{Kind: kv.Get, Key: key})
	}
	began := r.Now()
	must(t, r.run(func(task keys.Task) error { _, err := task.Transact(txn); return err }))
	if took := r.Now() - began; commits != 1 || took < 1500*time.Millisecond {
		t.Errorf("it took %v and %d attempts", took, commits)
	}
	all(t, r.Ring, r.Peers[0], len(names), get, func(_ string, result wire.Result) bool { return len(result.Value) == 8<<20/len(names) })
}

func TestWritesThatWaitForATransactionDoNotHoldUpItsCommit(t *testing.T) {
	var r *tasks
	flooded := false
	r = txnRing(t, 3, func(op *wire.Op) {
		if op.Kind != wire.Commit || flooded {
			return
		}
		flooded = true
		for i := range 2000 {
			r.Peers[0].Core.Arcs.Do(put(fmt.Sprint("key", i%6), "later"), func(wire.Result) {})
		}
	})
	began, err := r.Now(), errors.New("it never ended")
	r.schedulers[r.Peers[0]].Go(func(task keys.Task) { _, err = task.Transact(putAll(nil, numberedKeys(6)...)) })
	if !r.RunUntil(func() bool { return err == nil }, 400*time.Millisecond) {
		t.Fatalf("after %v: %v", r.Now()-began, err)
	}
}
