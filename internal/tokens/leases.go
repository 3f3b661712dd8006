package tokens

import (
	"context"
	"iter"
	"time"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/kv"
)

// Locks implements kv.Database.
func (g *Grant) Locks() kv.LockReader { return locks{g, g.peer.Locks()} }

type locks struct {
	grant *Grant
	ring  kv.LockReader
}

func (l locks) show(s *kv.LockState) bool { return l.grant.strip(&s.Name) }

func (l locks) ReadLock(ctx context.Context, name string) (kv.LockState, error) {
	name, err := l.grant.resolve(name, false)
	if err != nil {
		return kv.LockState{}, err
	}
	state, err := l.ring.ReadLock(ctx, name)
	l.show(&state)
	return state, l.grant.explain(err)
}

func (l locks) ListLocks(ctx context.Context, prefix string) iter.Seq2[kv.LockState, error] {
	return filter(l.grant, l.ring.ListLocks(ctx, l.grant.token.Prefix+prefix), l.show)
}

func (l locks) WatchLock(ctx context.Context, name string) iter.Seq2[kv.LockState, error] {
	name, err := l.grant.resolve(name, false)
	if err != nil {
		return feed.Refuse[kv.LockState](err)
	}
	return filter(l.grant, l.ring.WatchLock(ctx, name), l.show)
}

// Leases implements kv.Database.
func (g *Grant) Leases() kv.Leaser { return leases{g, g.peer.Leases()} }

type leases struct {
	grant *Grant
	ring  kv.Leaser
}

func (l leases) show(s *kv.LeaseState) bool { return l.grant.strip(&s.Name) }

func (l leases) GrantLease(ctx context.Context, name string, ttl time.Duration) error {
	name, err := l.grant.resolve(name, true)
	if err != nil {
		return err
	}
	return l.grant.explain(l.ring.GrantLease(ctx, name, ttl))
}

func (l leases) RenewLease(ctx context.Context, name string) error {
	name, err := l.grant.resolve(name, true)
	if err != nil {
		return err
	}
	return l.grant.explain(l.ring.RenewLease(ctx, name))
}

func (l leases) RevokeLease(ctx context.Context, name string) error {
	name, err := l.grant.resolve(name, true)
	if err != nil {
		return err
	}
	return l.grant.explain(l.ring.RevokeLease(ctx, name))
}

func (l leases) ReadLease(ctx context.Context, name string) (kv.LeaseState, error) {
	name, err := l.grant.resolve(name, false)
	if err != nil {
		return kv.LeaseState{}, err
	}
	state, err := l.ring.ReadLease(ctx, name)
	l.show(&state)
	return state, l.grant.explain(err)
}

func (l leases) ListLeases(ctx context.Context, prefix string) iter.Seq2[kv.LeaseState, error] {
	return filter(l.grant, l.ring.ListLeases(ctx, l.grant.token.Prefix+prefix), l.show)
}

func (l leases) LeaseKeys(ctx context.Context, name string) iter.Seq2[string, error] {
	name, err := l.grant.resolve(name, false)
	if err != nil {
		return feed.Refuse[string](err)
	}
	return filter(l.grant, l.ring.LeaseKeys(ctx, name), l.grant.strip)
}
