package keys

import (
	"context"
	"sync"

	"github.com/kringle/kringle/kv"
)

type outcome struct {
	result kv.Result
	err    error
}

// waiter is reused, so that a call allocates no channel.
type waiter struct {
	ready chan outcome
	done  func(kv.Result, error)
}

var waiters = sync.Pool{New: func() any {
	ready := make(chan outcome, 1)
	return &waiter{ready, func(r kv.Result, err error) { ready <- outcome{r, err} }}
}}

// Await is kv.Store's Do on top of its Submit.
func Await(ctx context.Context, submit func(kv.Op, func(kv.Result, error)), op kv.Op) (kv.Result, error) {
	if err := ctx.Err(); err != nil {
		return kv.Result{}, interrupted(false, err)
	}
	w := waiters.Get().(*waiter)
	submit(op, w.done)
	select {
	case o := <-w.ready:
		waiters.Put(w)
		return o.result, o.err
	case <-ctx.Done():
		return kv.Result{}, interrupted(op.Kind != kv.Get && op.Kind != kv.Stat, ctx.Err())
	}
}
