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

// together runs f on n tasks of one peer, and waits for them all.
func (t *tasks) together(n int, f func(caller int, task keys.Task)) {
	left := n
	for caller := range n {
		t.schedulers[t.Peers[0]].Go(func(task keys.Task) {
			f(caller, task)
			left--
		})
	}
	t.RunUntil(func() bool { return left == 0 }, time.Minute)
}

func TestTransactionsOnCommonKeysShareATurn(t *testing.T) {
	const callers = 40
	commits, writes := 0, 0
	r := txnRing(t, 3, func(op *wire.Op) {
		if op.Kind == wire.Commit {
			commits++
		}
		if op.Kind == wire.Prepare || op.Kind == wire.Commit {
			writes += len(op.Txn.Steps)
		}
	})
	names := numberedKeys(4)
	r.together(callers, func(caller int, task keys.Task) {
		if _, err := task.Transact(putAll(fmt.Append(nil, caller), names...)); err != nil {
			t.Error(err)
		}
	})
	// No write is dropped in favour of a later one, since watchers must see each.
	if commits != 2 || writes != callers*len(names) {
		t.Errorf("they took %d commits, with %d writes", commits, writes)
	}
	all(t, r.Ring, r.Peers[1], len(names), get, func(_ string, result wire.Result) bool { return string(result.Value) == fmt.Sprint(callers-1) })
}

func TestMergedTransactionFailsAlone(t *testing.T) {
	const unlucky = 5
	r, names := txnRing(t, 3, nil), numberedKeys(4)
	r.together(10, func(caller int, task keys.Task) {
		txn := putAll(nil, names...)
		if caller == unlucky {
			txn.If = []kv.Compare{{Key: "other", If: kv.IfAbsent}, {Key: "missing", If: kv.IfPresent}}
		}
		result, err := task.Transact(txn)
		if caller == unlucky && (!errors.Is(err, kv.ErrCondition) || result.Failed != 1) || caller != unlucky && err != nil {
			t.Errorf("caller %d got %+v, %v", caller, result, err)
		}
	})
	r.Run(5 * time.Second)
	must(t, leftOfTransactions(r.Peers[0]))
}

func TestHoldKeepsWritersOutForTwoSecondsAtMost(t *testing.T) {
	for thinking, want := range map[time.Duration]error{1500 * time.Millisecond: nil, 5 * time.Second: kv.ErrCondition} {
		r, names := txnRing(t, 3, nil), numberedKeys(3)
		r.together(2, func(caller int, task keys.Task) {
			if caller == 1 {
				_ = task.Sleep(100 * time.Millisecond)
				_, err := task.Do(kv.Op{Kind: kv.Put, Key: names[0]})
				must(t, err)
				return
			}
			_, err := task.Hold(names[:2], func() kv.Txn {
				_ = task.Sleep(thinking)
				txn := putAll(nil, names[1:]...)
				txn.If = []kv.Compare{{Key: names[0], If: kv.IfAbsent}}
				return txn
			})
			if !errors.Is(err, want) {
				t.Errorf("after %v of thinking: %v", thinking, err)
			}
		})
		r.Run(5 * time.Second)
		must(t, leftOfTransactions(r.Peers[0]))
	}
}

func TestTransactionTouchesAndStats(t *testing.T) {
	r, names := txnRing(t, 3, nil), numberedKeys(5)
	const late = kv.MaxExpireAt - 1
	must(t, r.run(func(task keys.Task) error {
		_, err := task.Transact(putAll([]byte("value"), names[1:]...))
		must(t, err)
		var touch, stat kv.Txn
		for _, key := range names {
			touch.Then = append(touch.Then, kv.Op{Kind: kv.Touch, Key: key, ExpireAt: late})
			stat.Then = append(stat.Then, kv.Op{Kind: kv.Stat, Key: key})
		}
		_, err = task.Transact(touch)
		must(t, err)
		result, err := task.Transact(stat)
		for i, got := range result.Results {
			if i == 0 && got.Version != 0 || i > 0 && (got.ExpireAt != late || got.Size != 5 || got.Value != nil || got.TTL < kv.MaxTTL) {
				t.Errorf("%s has %+v", names[i], got)
			}
		}
		return err
	}))
}

func TestMergedTouchDoesNotReviveAnExpiredKey(t *testing.T) {
	r := txnRing(t, 3, nil)
	ops := []kv.Op{{Kind: kv.Remove}, {Kind: kv.Put, ExpireAt: 1}, {Kind: kv.Touch}}
	r.together(len(ops), func(caller int, task keys.Task) {
		ops[caller].Key = "key"
		_, err := task.Transact(kv.Txn{Then: ops[caller : caller+1]})
		must(t, err)
	})
	if got := r.Peers[0].Do(wire.Op{Op: kv.Op{Key: "key"}}); got.Status != wire.NotFound {
		t.Errorf("a get found %+v", got)
	}
}
