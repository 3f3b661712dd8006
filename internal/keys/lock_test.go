package keys

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/kv"
)

func TestLeaseSteps(t *testing.T) {
	m := newModel(t)
	m.run(func(task Task) {
		var newest kv.Version
		step := func(step kv.LeaseStep, holder, refusal string) {
			t.Helper()
			token, err := task.Lease(kv.LeaseOp{Step: step, Name: "job", Holder: holder, TTL: time.Second})
			switch {
			case refusal != "":
				wantError(t, err, kv.ErrCondition, refusal)
			case err != nil || step != kv.Release && token <= newest:
				t.Fatalf("token %d after %d: %v", token, newest, err)
			}
			newest = max(newest, token)
		}
		step(kv.Take, "a", "")
		step(kv.Take, "a", "")
		step(kv.Release, "b", "")
		step(kv.Take, "b", `held by "a"`)
		for range 3 {
			_ = task.Sleep(700 * time.Millisecond)
			step(kv.Renew, "a", "")
		}
		_ = task.Sleep(time.Second)
		step(kv.Renew, "a", "has ended")
		step(kv.Take, "b", "")
		step(kv.Renew, "a", `held by "b"`)
		step(kv.Release, "b", "")
		step(kv.Take, "a", "")
	})
}

// leases answers each step with the error that is stored, or hangs for errHang.
type leases struct {
	answer   atomic.Pointer[error]
	released atomic.Bool
}

var errHang = errors.New("no answer")

func (l *leases) lease(ctx context.Context, op kv.LeaseOp) (kv.Version, error) {
	if op.Step == kv.Release {
		l.released.Store(true)
		return 0, nil
	}
	err := l.answer.Load()
	switch {
	case err == nil:
		return 7, nil
	case errors.Is(*err, errHang):
		<-ctx.Done()
	}
	return 0, *err
}

func TestLockIsLostBeforeItsLeaseEnds(t *testing.T) {
	for _, trouble := range []error{errHang, kv.ErrUnavailable, kv.ErrCondition} {
		synctest.Test(t, func(t *testing.T) {
			var ring leases
			lock, err := Lock(t.Context(), ring.lease, "job", kv.LockOptions{Lease: 20 * time.Second})
			if err != nil || lock.Token() != 7 {
				t.Fatal(lock, err)
			}
			time.Sleep(time.Hour + time.Millisecond)
			if lock.Context().Err() != nil {
				t.Fatal("a lock was lost on a sound ring")
			}
			ring.answer.Store(&trouble)
			began := time.Now()
			if <-lock.Context().Done(); time.Since(began) > 15*time.Second {
				t.Errorf("%v: the lock was kept for %v", trouble, time.Since(began))
			}
			wantError(t, lock.Unlock(), kv.ErrLeaseLost, "")
		})
	}
}

func TestLockWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ring leases
		ring.answer.Store(&kv.ErrCondition)
		_, err := Lock(t.Context(), ring.lease, "job", kv.LockOptions{NoWait: true})
		wantError(t, err, kv.ErrCondition, "")

		ring.answer.Store(&kv.ErrUnknown)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err = Lock(ctx, ring.lease, "job", kv.LockOptions{}); !errors.Is(err, context.DeadlineExceeded) || !ring.released.Swap(false) {
			t.Fatalf("a lease that may have been taken was not given back: %v", err)
		}

		wantError(t, err, kv.ErrUnavailable, "stopped waiting")

		told := 0
		time.AfterFunc(time.Minute, func() { ring.answer.Store(nil) })
		lock, err := Lock(t.Context(), ring.lease, "job", kv.LockOptions{Waiting: func(error) { told++ }})
		if err != nil || told != 1 || lock.Unlock() != nil || !ring.released.Load() {
			t.Fatalf("told %d times, released %t: %v", told, ring.released.Load(), err)
		}
	})
}
