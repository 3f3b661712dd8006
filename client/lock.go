package client

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/lock"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// Lock takes the named lock, waiting through other holders and outages while ctx
// lasts. This process renews the lease until Unlock.
func (c *Client) Lock(ctx context.Context, name string, o kv.LockOptions) (kv.Lock, error) {
	return lock.Take(ctx, c.Lease, name, o)
}

// Lease is one step of holding a lock, and returns a fencing token. Most programs want Lock.
func (c *Client) Lease(ctx context.Context, op kv.LeaseOp) (kv.Version, error) {
	path, err := keyPath(rpc.LocksPath+"/", op.Name)
	switch {
	case err != nil:
		return 0, err
	case int(op.Step) >= len(rpc.LeaseSteps):
		return 0, rpc.Invalidf("%d is not a step of a lease", op.Step)
	case len(op.Holder) > kv.MaxKey || len(op.Note) > kv.MaxNote:
		return 0, errLongNote
	}
	r, err := c.callPacked(ctx, kv.Op{Kind: rpc.LockKind, Value: codec.Append(nil, new(rpc.FramedLockStep(op)))}, true)
	if !errors.Is(err, errFirstRelease) {
		return r.Version, err
	}
	var fence rpc.Fence
	in := rpc.Lease{Step: rpc.LeaseSteps[op.Step], Holder: op.Holder, TTL: rpc.Duration(op.TTL), Note: op.Note}
	err = c.Call(ctx, http.MethodPost, path, in, &fence)
	return fence.Token, err
}

// Locks shows who holds each lock, and who waits for it.
func (c *Client) Locks() kv.LockReader { return locks{c} }

type locks struct{ *Client }

func (c locks) ReadLock(ctx context.Context, name string) (kv.LockState, error) {
	var state rpc.LockState
	err := c.callNamed(ctx, http.MethodGet, rpc.LocksPath, name, "", &state)
	return state.State(), err
}

func (c locks) ListLocks(ctx context.Context, prefix string) iter.Seq2[kv.LockState, error] {
	path := rpc.LocksPath + "?prefix=" + url.QueryEscape(prefix)
	return feed.Convert(Lines[rpc.LockState](ctx, c.Client, http.MethodGet, path, nil), rpc.LockState.State)
}

func (c locks) WatchLock(ctx context.Context, name string) iter.Seq2[kv.LockState, error] {
	path, err := keyPath(rpc.LocksPath+"/", name)
	if err != nil {
		return feed.Refuse[kv.LockState](err)
	}
	return func(yield func(kv.LockState, error) bool) {
		var last *kv.LockState
		next := func(error) (string, bool) { return path + "?watch=true", false }
		err := follow(ctx, c.Client, next, func(j rpc.LockState, first bool) bool {
			state := j.State()
			// Each connection starts with the state, which may be no news.
			if first && last != nil && sameState(*last, state) {
				return true
			}
			last = &state
			return yield(state, nil)
		})
		if err != nil {
			yield(kv.LockState{}, err)
		}
	}
}

func sameState(a, b kv.LockState) bool {
	same := func(a, b kv.Contender) bool { return a.Holder == b.Holder && a.Note == b.Note }
	return a.Token == b.Token && same(a.Contender, b.Contender) && slices.EqualFunc(a.Waiters, b.Waiters, same)
}
