package simring_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/keys/simtask"
	"github.com/kringle/kringle/internal/simring"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// leaseRing is a ring that runs tasks, and has only the faults that a test makes.
type leaseRing struct {
	*simring.Ring
	t          *testing.T
	schedulers map[*simring.Peer]*simtask.Scheduler[keys.Task]
	// hold, if it returns true, keeps an operation back. It may start it later.
	hold func(op wire.Op, start func()) bool
}

func newLeaseRing(t *testing.T) *leaseRing {
	r := &leaseRing{Ring: simring.New(1, core.Config{}), t: t, schedulers: map[*simring.Peer]*simtask.Scheduler[keys.Task]{}}
	r.OnStart = func(p *simring.Peer, config *core.Config) {
		s := simtask.New(p.Node, func(op wire.Op, done func(wire.Result)) {
			start := func() { p.Core.Arcs.Do(op, done) }
			if r.hold == nil || !r.hold(op, start) {
				start()
			}
		}, keys.Tasks(chunkSize))
		t.Cleanup(s.Close)
		r.schedulers[p] = s
		config.Arcs.Unfinished = func(a wire.Arc, overdue kv.Version) { s.Go(func(task keys.Task) { task.FinishTxns(a, overdue) }) }
		config.Arcs.SettleLeases = func(work []wire.Unsettled) { s.Go(func(task keys.Task) { task.SettleLeases(work) }) }
	}
	must(t, r.Grow(3))
	r.Run(2 * time.Second)
	return r
}

func (r *leaseRing) await(what string, limit time.Duration, done func() bool) {
	r.t.Helper()
	if !r.RunUntil(done, limit) {
		r.t.Fatalf("after %v, still no %s", limit, what)
	}
}

func (r *leaseRing) do(f func(keys.Task) error) error {
	r.t.Helper()
	var err error
	ended := false
	r.schedulers[r.Up()[0]].Go(func(task keys.Task) { err, ended = f(task), true })
	r.await("end of a task", time.Minute, func() bool { return ended })
	return err
}

func (r *leaseRing) step(step kv.LeaseStep, holder string, ttl time.Duration) error {
	return r.do(func(task keys.Task) error {
		_, err := task.Lease(kv.LeaseOp{Step: step, Name: "job", Holder: holder, TTL: ttl, Note: "at " + holder})
		return err
	})
}

// queue waits for the lock as a client does, and then calls held.
func (r *leaseRing) queue(p *simring.Peer, holder string, ttl time.Duration, held func(keys.Task, kv.LeaseOp)) {
	r.schedulers[p].Go(func(task keys.Task) {
		op := kv.LeaseOp{Step: kv.Queue, Name: "job", Holder: holder, TTL: ttl, Wait: kv.MaxLockWait}
		for task.Sleep(time.Microsecond) == nil {
			if _, err := task.Lease(op); err == nil {
				held(task, op)
				return
			}
		}
	})
}

func TestWaitersKeepTheirOrderThroughACrashOfTheLeader(t *testing.T) {
	r := newLeaseRing(t)
	leader, followers := replicasOf(r.Ring, "job")
	must(t, r.step(kv.Take, "first", time.Minute))
	var order []string
	for i := range 6 {
		r.queue(followers[i%2], fmt.Sprint(i), 3*time.Second, func(task keys.Task, op kv.LeaseOp) {
			order, op.Step = append(order, op.Holder), kv.Release
			_, _ = task.Lease(op)
		})
		r.Run(50 * time.Millisecond)
	}
	leader.Crash()
	r.Run(10 * time.Second)

	// An earlier release frees a lock, and tries to take it, with plain writes.
	plain := wire.Op{Table: wire.Locks, Op: kv.Op{Kind: kv.Remove, Key: "job"}}
	expect(t, followers[0], plain, wire.OK)
	plain.Op = kv.Op{Kind: kv.Put, Key: "job", Value: []byte("old"), If: kv.IfAbsent, TTL: time.Minute}
	expect(t, followers[0], plain, wire.ConditionFailed)

	// That is too soon for any timer.
	r.await("turn for all", 100*time.Millisecond, func() bool { return len(order) == 6 })
	if got := strings.Join(order, ""); got != "012345" {
		t.Fatalf("the turns were %s", got)
	}
}

func TestDeadWaitersHoldUpTheQueueForOneLease(t *testing.T) {
	r := newLeaseRing(t)
	const lease = 5 * time.Second
	for i := range 8 {
		_ = r.step(kv.Queue, fmt.Sprint("dead", i), lease)
		r.Run(130 * time.Millisecond)
	}
	held := false
	r.queue(r.Peers[1], "live", time.Hour, func(keys.Task, kv.LeaseOp) { held = true })
	r.await("turn for the live waiter", lease, func() bool { return held })
}

func TestQueueIsBounded(t *testing.T) {
	r := newLeaseRing(t)
	long := strings.Repeat("x", kv.MaxNote-10)
	for i := range kv.MaxWaiters {
		if err := r.step(kv.Queue, fmt.Sprint(long, i), time.Hour); errors.Is(err, kv.ErrUnavailable) {
			if i < 100 || !strings.Contains(err.Error(), "is full") {
				t.Fatalf("waiter %d: %v", i, err)
			}
			return
		}
	}
	t.Fatal("the queue took 8 MiB")
}

func TestLockIsAnElection(t *testing.T) {
	r := newLeaseRing(t)
	var seen []string
	r.schedulers[r.Peers[1]].Go(func(task keys.Task) {
		for s, err := range task.WatchLock("job") {
			if err == nil {
				seen = append(seen, fmt.Sprintf("%s (%s) and %d", s.Holder, s.Note, len(s.Waiters)))
			}
		}
	})
	for _, op := range []kv.LeaseOp{
		{Step: kv.Take, Holder: "a", Note: "one"}, {Step: kv.Renew, Holder: "a"}, {Step: kv.SetNote, Holder: "a", Note: "two"},
		{Step: kv.Queue, Holder: "b", Note: "three"}, {Step: kv.Queue, Holder: "b"}, {Step: kv.SetNote, Holder: "b"}, {Step: kv.Release, Holder: "a"},
	} {
		r.Run(100 * time.Millisecond)
		op.Name, op.TTL = "job", 3*time.Second
		_ = r.do(func(task keys.Task) error { _, err := task.Lease(op); return err })
	}
	must(t, r.do(func(task keys.Task) error {
		for s, err := range task.ListLocks("j") {
			seen = append(seen, fmt.Sprintf("listed %s of %s: %v", s.Name, s.Holder, err))
		}
		return nil
	}))
	r.Run(5 * time.Second)
	want := []string{" () and 0", "a (one) and 0", "a (two) and 0", "a (two) and 1", "b (three) and 0", "listed job of b: <nil>", " () and 0"}
	if !slices.Equal(seen, want) {
		t.Fatalf("saw %q", seen)
	}
}
