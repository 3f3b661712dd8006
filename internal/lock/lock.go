// Package lock holds a lock or a lease of keys for its caller, and renews it.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/kv"
)

// LeaseFunc is kv.Store's Lease.
type LeaseFunc func(context.Context, kv.LeaseOp) (kv.Version, error)

type lock struct {
	renewer
	lease        LeaseFunc
	name, holder string
	token        kv.Version
	// entered says that a try which failed may have left a lease, or a place in the queue.
	entered bool
	// cutShort is set if the caller stopped waiting before the first try had an answer.
	cutShort error
}

// Take takes a lock, waiting through other holders and outages while ctx lasts.
// Once it has returned, ctx no longer matters.
func Take(ctx context.Context, lease LeaseFunc, name string, o kv.LockOptions) (kv.Lock, error) {
	l := &lock{lease: lease, name: name, holder: uniqueName()}
	l.ttl = cmp.Or(o.Lease, kv.DefaultLease)
	l.renew = func(ctx context.Context) error { return l.step(ctx, kv.LeaseOp{Step: kv.Renew}) }
	l.release = func(ctx context.Context) error { return l.step(ctx, kv.LeaseOp{Step: kv.Release}) }
	asked, err := l.take(ctx, o)
	if err != nil {
		return nil, l.leave(err)
	}
	l.start(ctx, asked)
	return l, nil
}

// leave undoes the tries of a contender that gives up, and returns why it has no lock.
func (l *lock) leave(reason error) error {
	// If this fails, others wait for the lease to run out at worst.
	left := l.entered && l.giveUp() == nil
	if left && l.cutShort != nil {
		// The ring answers, so the try was waiting for its turn.
		return fmt.Errorf("%w: lock %.80q is held by another (stopped waiting: %w)", kv.ErrCondition, l.name, l.cutShort)
	}
	return reason
}

// take returns when it asked for the lease that it got.
func (l *lock) take(ctx context.Context, o kv.LockOptions) (asked time.Time, reason error) {
	op := kv.LeaseOp{Step: kv.Queue, Note: o.Note}
	if o.NoWait {
		op.Step = kv.Take
	}
	for {
		// A caller that wants to know of the wait is told before it begins.
		if op.Step == kv.Queue && (reason != nil || o.Waiting == nil) {
			op.Wait = kv.MaxLockWait
		}
		asked = time.Now()
		err := l.try(ctx, op, asked)
		held := errors.Is(err, kv.ErrCondition)
		switch {
		case errors.Is(err, kv.ErrInvalid) && op.Step == kv.Queue && op.Note == "":
			// A peer of an earlier release knows no queue. Any other fault fails again.
			op = kv.LeaseOp{Step: kv.Take}
			continue
		case err == nil || o.NoWait || !held && !errors.Is(err, kv.ErrUnavailable):
			return asked, err
		case reason == nil && op.Wait > 0:
			l.cutShort = ctx.Err()
		case reason == nil && o.Waiting != nil:
			o.Waiting(err)
		}
		// A try that ctx cut short says less than the one before.
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		pause := retryPause
		if held && op.Step == kv.Queue {
			pause = 0 // The peer does the waiting.
		}
		if ctx.Err() != nil || !wait.For(ctx, pause) {
			return asked, fmt.Errorf("%w (stopped waiting: %w)", reason, ctx.Err())
		}
	}
}

// try has no unknown outcome: a lease that the caller cannot use is not held.
func (l *lock) try(ctx context.Context, op kv.LeaseOp, asked time.Time) (err error) {
	l.token, err = l.lease(ctx, l.named(op))
	if errors.Is(err, kv.ErrUnknown) || err == nil && l.tooLate(asked) {
		l.entered = true
		return l.errTooLate()
	}
	l.entered = l.entered || op.Step == kv.Queue && errors.Is(err, kv.ErrCondition)
	return err
}

func (l *lock) named(op kv.LeaseOp) kv.LeaseOp {
	op.Name, op.Holder, op.TTL = l.name, l.holder, l.ttl
	return op
}

func (l *lock) step(ctx context.Context, op kv.LeaseOp) error {
	_, err := l.lease(ctx, l.named(op))
	return err
}

func (l *lock) Token() kv.Version { return l.token }

func (l *lock) Holder() string { return l.holder }

func (l *lock) SetNote(ctx context.Context, note string) error {
	return l.step(ctx, kv.LeaseOp{Step: kv.SetNote, Note: note})
}

func (l *lock) Unlock() error { return l.stop() }
