package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/kv"
)

const (
	// retryPause is the time between tries to take or renew a lease.
	retryPause = 100 * time.Millisecond
	// releaseWait bounds a release, since the lease runs out anyway.
	releaseWait = 3 * time.Second
)

// uniqueName is one that no other process uses. Its host and process are only for people.
func uniqueName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), rand.Text())
}

// renewer renews a lease in the holder's own process, so that it ends when the
// holder does, whichever peer passes the requests on.
type renewer struct {
	ttl            time.Duration
	renew, release func(context.Context) error

	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

// start renews a lease that was asked for at asked. It keeps only the values of ctx.
func (r *renewer) start(ctx context.Context, asked time.Time) {
	r.ctx, r.end = context.WithCancelCause(context.WithoutCancel(ctx))
	r.running.Go(func() { r.run(asked) })
}

// run counts each lease from when it was asked for, which is no later than the
// ring does, and keeps the last quarter for the holder to stop in.
func (r *renewer) run(asked time.Time) {
	trusted := r.ttl / 4 * 3
	lapse := time.AfterFunc(trusted-time.Since(asked), func() {
		r.end(fmt.Errorf("%w: it could not be renewed for %v", kv.ErrLeaseLost, trusted))
	})
	defer lapse.Stop()
	for pause := r.ttl/5 - time.Since(asked); wait.For(r.ctx, pause); {
		asked = time.Now()
		err := r.renew(r.ctx)
		switch {
		case err == nil:
			lapse.Reset(trusted - time.Since(asked))
			pause = r.ttl/5 - time.Since(asked)
		case errors.Is(err, kv.ErrCondition):
			r.end(fmt.Errorf("%w: %w", kv.ErrLeaseLost, err))
		default:
			pause = retryPause
		}
	}
}

// tooLate reports that too little is left of a lease that was asked for at asked.
func (r *renewer) tooLate(asked time.Time) bool { return time.Since(asked) >= r.ttl/2 }

func (r *renewer) errTooLate() error {
	return fmt.Errorf("%w: the ring did not grant a lease of %v in time; see `peer status --ring`", kv.ErrUnavailable, r.ttl)
}

// giveUp repeats a release whose answer was lost, or the next in the queue might wait for a whole lease.
func (r *renewer) giveUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	unknown := r.release(ctx)
	if !errors.Is(unknown, kv.ErrUnknown) {
		return unknown
	}
	for wait.For(ctx, retryPause) {
		if r.release(ctx) == nil {
			return nil
		}
	}
	return unknown
}

// stop ends the renewals and the lease.
func (r *renewer) stop() error {
	r.end(nil)
	r.running.Wait()
	err := r.giveUp()
	if cause := context.Cause(r.ctx); errors.Is(cause, kv.ErrLeaseLost) {
		return cause
	}
	return err
}

func (r *renewer) Context() context.Context { return r.ctx }
