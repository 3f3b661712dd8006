package lock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kringle/kringle/kv"
)

type lease struct {
	renewer
	name string
}

// Hold grants a lease of keys under a new name, and renews it. A ttl of 0 is kv.DefaultLease.
// Once it has returned, ctx no longer matters.
func Hold(ctx context.Context, store kv.Leaser, ttl time.Duration) (kv.Lease, error) {
	l := &lease{name: uniqueName()}
	l.ttl = cmp.Or(ttl, kv.DefaultLease)
	l.renew = func(ctx context.Context) error { return store.RenewLease(ctx, l.name) }
	l.release = func(ctx context.Context) error { return store.RevokeLease(ctx, l.name) }
	asked := time.Now()
	err := store.GrantLease(ctx, l.name, l.ttl)
	// Such a lease has no keys, and ends by itself.
	if errors.Is(err, kv.ErrUnknown) || err == nil && l.tooLate(asked) {
		err = l.errTooLate()
	}
	if err != nil {
		return nil, err
	}
	l.start(ctx, asked)
	return l, nil
}

func (l *lease) Name() string { return l.name }

func (l *lease) Revoke() error { return l.stop() }
