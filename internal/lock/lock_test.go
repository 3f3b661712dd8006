package lock

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kringle/kringle/kv"
)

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
			lock, err := Take(t.Context(), ring.lease, "job", kv.LockOptions{Lease: 20 * time.Second})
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
		_, err := Take(t.Context(), ring.lease, "job", kv.LockOptions{NoWait: true})
		wantError(t, err, kv.ErrCondition, "")

		ring.answer.Store(&kv.ErrUnknown)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err = Take(ctx, ring.lease, "job", kv.LockOptions{}); !errors.Is(err, context.DeadlineExceeded) || !ring.released.Swap(false) {
			t.Fatalf("a lease that may have been taken was not given back: %v", err)
		}

		wantError(t, err, kv.ErrUnavailable, "stopped waiting")

		told := 0
		time.AfterFunc(time.Minute, func() { ring.answer.Store(nil) })
		lock, err := Take(t.Context(), ring.lease, "job", kv.LockOptions{Waiting: func(error) { told++ }})
		if err != nil || told != 1 || lock.Unlock() != nil || !ring.released.Load() {
			t.Fatalf("told %d times, released %t: %v", told, ring.released.Load(), err)
		}
	})
}

func TestWaiterThatGivesUpLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []kv.LeaseStep
		ring := func(ctx context.Context, op kv.LeaseOp) (kv.Version, error) {
			steps = append(steps, op.Step)
			if op.Step == kv.Release {
				return 0, nil
			}
			<-ctx.Done()
			return 0, kv.ErrUnknown
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Take(ctx, ring, "job", kv.LockOptions{})
		wantError(t, err, kv.ErrCondition, "stopped waiting")
		if !slices.Equal(steps, []kv.LeaseStep{kv.Queue, kv.Release}) {
			t.Fatalf("the steps were %v", steps)
		}
	})
}

func TestPeerWithoutQueuesIsPolled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		free := time.Now().Add(time.Second)
		ring := func(_ context.Context, op kv.LeaseOp) (kv.Version, error) {
			switch {
			case op.Step > kv.Release || op.Wait != 0:
				return 0, kv.ErrInvalid
			case time.Now().Before(free):
				return 0, kv.ErrCondition
			}
			return 7, nil
		}
		lock, err := Take(t.Context(), ring, "job", kv.LockOptions{})
		if err != nil || lock.Token() != 7 || lock.Unlock() != nil {
			t.Fatal(lock, err)
		}
	})
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %v with %q", err, kind, text)
	}
}

func TestUnlockRepeatsAReleaseWhoseAnswerWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{kv.ErrUnknown, kv.ErrUnavailable, nil}
		step := func(_ context.Context, op kv.LeaseOp) (_ kv.Version, err error) {
			if op.Step == kv.Release {
				err, answers = answers[0], answers[1:]
			}
			return 7, err
		}
		lock, err := Take(t.Context(), step, "job", kv.LockOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if err := lock.Unlock(); err != nil || len(answers) > 0 {
			t.Errorf("%v, with %d releases to go", err, len(answers))
		}
	})
}
