// Package lock holds a lock for its caller, by taking and renewing a lease.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/kringle/kringle/kv"
)

const (
	// lockPause is the time between tries to take or renew a lease.
	lockPause = 100 * time.Millisecond
	// releaseWait bounds a release, since the lease runs out anyway.
	releaseWait = 3 * time.Second
)

// LeaseFunc is kv.Store's Lease.
type LeaseFunc func(context.Context, kv.LeaseOp) (kv.Version, error)

// lock renews its lease in the holder's own process, so that it ends when the
// holder does, whichever peer passes the requests on.
type lock struct {
	lease LeaseFunc
	op    kv.LeaseOp
	token kv.Version
	// unsure says that a try which failed may have started a lease.
	unsure  bool
	ctx     context.Context
	end     context.CancelCauseFunc
	renewer sync.WaitGroup
}

// Take takes a lock, waiting through other holders and outages while ctx lasts.
// Once it has returned, ctx no longer matters.
func Take(ctx context.Context, lease LeaseFunc, name string, o kv.LockOptions) (kv.Lock, error) {
	host, _ := os.Hostname() // Only people read it.
	l := &lock{lease: lease, op: kv.LeaseOp{
		Name:   name,
		Holder: fmt.Sprintf("%s:%d:%s", host, os.Getpid(), rand.Text()),
		TTL:    cmp.Or(o.Lease, kv.DefaultLease),
	}}
	asked, err := l.take(ctx, o)
	if err != nil {
		if l.unsure {
			_ = l.release() // At worst, others wait for the lease to run out.
		}
		return nil, err
	}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.renewer.Go(func() { l.renew(asked) })
	return l, nil
}

// take returns when it asked for the lease that it got.
func (l *lock) take(ctx context.Context, o kv.LockOptions) (asked time.Time, reason error) {
	for {
		asked = time.Now()
		err := l.tryTake(ctx, asked)
		if err == nil || o.NoWait || !errors.Is(err, kv.ErrCondition) && !errors.Is(err, kv.ErrUnavailable) {
			return asked, err
		}
		if reason == nil && o.Waiting != nil {
			o.Waiting(err)
		}
		// A try that ctx cut short says less than the one before.
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		if !pause(ctx, lockPause) {
			return asked, fmt.Errorf("%w (stopped waiting: %w)", reason, ctx.Err())
		}
	}
}

// tryTake has no unknown outcome: a lease that the caller cannot use is not held.
func (l *lock) tryTake(ctx context.Context, asked time.Time) (err error) {
	l.token, err = l.step(ctx, kv.Take)
	if errors.Is(err, kv.ErrUnknown) || err == nil && time.Since(asked) >= l.op.TTL/2 {
		l.unsure = true
		return fmt.Errorf("%w: the ring did not grant a lease of %v in time; see `peer status --ring`", kv.ErrUnavailable, l.op.TTL)
	}
	return err
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *lock) step(ctx context.Context, step kv.LeaseStep) (kv.Version, error) {
	op := l.op
	op.Step = step
	return l.lease(ctx, op)
}

// renew counts each lease from when it was asked for, which is no later than the
// ring does, and keeps the last quarter for the holder to stop in.
func (l *lock) renew(asked time.Time) {
	trusted := l.op.TTL / 4 * 3
	lapse := time.AfterFunc(trusted-time.Since(asked), func() {
		l.end(fmt.Errorf("%w: it could not be renewed for %v", kv.ErrLeaseLost, trusted))
	})
	defer lapse.Stop()
	for wait := l.op.TTL/5 - time.Since(asked); pause(l.ctx, wait); {
		asked = time.Now()
		_, err := l.step(l.ctx, kv.Renew)
		switch {
		case err == nil:
			lapse.Reset(trusted - time.Since(asked))
			wait = l.op.TTL/5 - time.Since(asked)
		case errors.Is(err, kv.ErrCondition):
			l.end(fmt.Errorf("%w: %w", kv.ErrLeaseLost, err))
		default:
			wait = lockPause
		}
	}
}

func (l *lock) release() error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	_, err := l.step(ctx, kv.Release)
	return err
}

func (l *lock) Token() kv.Version { return l.token }

func (l *lock) Context() context.Context { return l.ctx }

func (l *lock) Unlock() error {
	l.end(nil)
	l.renewer.Wait()
	err := l.release()
	if cause := context.Cause(l.ctx); errors.Is(cause, kv.ErrLeaseLost) {
		return cause
	}
	return err
}
