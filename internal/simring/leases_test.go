package simring_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

func (r *leaseRing) putLeased(n int) {
	must(r.t, r.do(func(task keys.Task) error {
		txn := kv.Txn{}
		for i := range n {
			txn.Then = append(txn.Then, kv.Op{Kind: kv.Put, Key: fmt.Sprint("k", i), Lease: "l"})
		}
		if err := task.GrantLease("l", 3*time.Second); err != nil {
			return err
		}
		_, err := task.Transact(txn)
		return err
	}))
}

func (r *leaseRing) expectNothingLeft() {
	r.t.Helper()
	for _, table := range []wire.Table{wire.Users, wire.Leases, wire.Bindings} {
		if left := namesIn(r.Up()[0], table); left != "" {
			r.t.Fatalf("table %d has %.200s", table, left)
		}
	}
}

func TestRenewalServesAllKeysAndWakesNoWatcher(t *testing.T) {
	const n = 500
	for want, end := range map[kv.EventKind]func(keys.Task) error{
		kv.Removed: func(task keys.Task) error { return task.RevokeLease("l") },
		kv.Expired: func(task keys.Task) error { return task.Sleep(4500 * time.Millisecond) },
	} {
		r := newLeaseRing(t)
		r.putLeased(n)
		events := map[kv.EventKind]int{}
		r.schedulers[r.Peers[1]].Go(func(task keys.Task) {
			for e, err := range task.Watch("k", true) {
				if err == nil {
					events[e.Kind]++
				}
			}
		})
		before, listed := expect(t, r.Peers[0], get("k7"), wire.OK), 0
		must(t, r.do(func(task keys.Task) (err error) {
			for range 5 {
				err = errors.Join(err, task.Sleep(2*time.Second), task.RenewLease("l"))
			}
			for _, failed := range task.LeaseKeys("l") {
				listed, err = listed+1, errors.Join(err, failed)
			}
			return err
		}))
		if after := expect(t, r.Peers[0], get("k7"), wire.OK); after.Version != before.Version || !after.Leased || len(events) != 1 || listed != n {
			t.Fatalf("version %d became %d, %d keys are listed, and the events were %v", before.Version, after.Version, listed, events)
		}
		must(t, r.do(end))
		r.expectNothingLeft()
		r.await(want.String()+" event for each key", time.Second, func() bool { return events[want] == n })
	}
}

func TestLatePutLeavesNoKey(t *testing.T) {
	r := newLeaseRing(t)
	r.putLeased(1)
	var late func()
	r.hold = func(op wire.Op, start func()) bool {
		if op.Kind == kv.Put {
			late = start
		}
		return op.Kind == kv.Put
	}
	landed := false
	r.schedulers[r.Peers[1]].Go(func(task keys.Task) {
		_, err := task.Do(kv.Op{Kind: kv.Put, Key: "late", Lease: "l"})
		landed = err == nil
	})
	r.await("put", time.Second, func() bool { return late != nil })
	// A new lease of that name must not adopt the key.
	must(t, r.do(func(task keys.Task) error { return errors.Join(task.RevokeLease("l"), task.GrantLease("l", time.Hour)) }))
	// The first check of the binding is lost, as if its peer had died.
	leader, _ := replicasOf(r.Ring, "late")
	r.schedulers[leader].Close()
	r.Peers[1].Node.After(0, late)
	r.await("end of the put", time.Second, func() bool { return landed || leader == r.Peers[1] })
	r.Run(100 * time.Millisecond)
	expect(t, r.Peers[0], get("late"), wire.OK)
	leader.Crash()
	r.Run(4 * time.Second)
	expect(t, r.Up()[0], get("late"), wire.NotFound)
}

func TestKeysGoThoughTheRevokerDies(t *testing.T) {
	r := newLeaseRing(t)
	r.putLeased(50)
	held := false
	r.hold = func(op wire.Op, _ func()) bool {
		held = held || op.Kind == wire.RemoveLeased
		return op.Kind == wire.RemoveLeased
	}
	r.schedulers[r.Peers[0]].Go(func(task keys.Task) { _ = task.RevokeLease("l") })
	r.await("removal", time.Second, func() bool { return held })
	r.Peers[0].Crash()
	r.hold = nil
	r.Run(4 * time.Second)
	r.expectNothingLeft()
}

func TestSweepRemovesTheKeysOfALostLease(t *testing.T) {
	r := newLeaseRing(t)
	r.putLeased(20)
	r.Run(time.Second)
	// With its record gone and its keys in place, the lease is as a recovery may leave it.
	p := r.Peers[0]
	granted := expect(t, p, wire.Op{Table: wire.Leases, Op: kv.Op{Kind: wire.RevokeLease, Key: "l"}}, wire.OK).Version
	expect(t, p, wire.Op{Table: wire.Leases, Op: kv.Op{Kind: wire.DropLease, Key: "l", Version: granted}}, wire.OK)
	expect(t, p, get("k7"), wire.OK)
	must(t, r.do(func(task keys.Task) error { return task.SweepLeased(0, math.MaxUint64) }))
	r.expectNothingLeft()
}

func TestRevocationWaitsForAKeyThatIsStillAnIntent(t *testing.T) {
	r := newLeaseRing(t)
	late := 0
	r.hold = func(op wire.Op, start func()) bool {
		if op.Kind == wire.Resolve {
			late++
			r.After(time.Second, start)
		}
		return op.Kind == wire.Resolve
	}
	r.putLeased(6)
	began := r.Now()
	must(t, r.do(func(task keys.Task) error { return task.RevokeLease("l") }))
	if took := r.Now() - began; took < time.Second/2 || late == 0 {
		t.Fatalf("the revocation took %v, while %d resolves were late", took, late)
	}
	r.expectNothingLeft()
}
