package keys

import (
	"context"
	"iter"
	"time"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

var (
	_ kv.Leaser     = (*Service)(nil)
	_ kv.LockReader = (*Service)(nil)
)

// SettleLeases has an arc's work on leases done. It never blocks.
func (s *Service) SettleLeases(work []wire.Unsettled) { s.task(s.ctx).SettleLeases(work) }

// GrantLease implements kv.Leaser.
func (s *Service) GrantLease(ctx context.Context, name string, ttl time.Duration) error {
	return s.task(ctx).GrantLease(name, ttl)
}

// RenewLease implements kv.Leaser.
func (s *Service) RenewLease(ctx context.Context, name string) error {
	return s.task(ctx).RenewLease(name)
}

// RevokeLease implements kv.Leaser.
func (s *Service) RevokeLease(ctx context.Context, name string) error {
	return s.task(ctx).RevokeLease(name)
}

// ReadLease implements kv.Leaser.
func (s *Service) ReadLease(ctx context.Context, name string) (kv.LeaseState, error) {
	return s.task(ctx).ReadLease(name)
}

// ListLeases implements kv.Leaser.
func (s *Service) ListLeases(ctx context.Context, prefix string) iter.Seq2[kv.LeaseState, error] {
	return func(yield func(kv.LeaseState, error) bool) { s.task(ctx).ListLeases(prefix)(yield) }
}

// LeaseKeys implements kv.Leaser.
func (s *Service) LeaseKeys(ctx context.Context, name string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { s.task(ctx).LeaseKeys(name)(yield) }
}

// ReadLock implements kv.LockReader.
func (s *Service) ReadLock(ctx context.Context, name string) (kv.LockState, error) {
	return s.task(ctx).ReadLock(name)
}

// ListLocks implements kv.LockReader.
func (s *Service) ListLocks(ctx context.Context, prefix string) iter.Seq2[kv.LockState, error] {
	return func(yield func(kv.LockState, error) bool) { s.task(ctx).ListLocks(prefix)(yield) }
}

// WatchLock implements kv.LockReader.
func (s *Service) WatchLock(ctx context.Context, name string) iter.Seq2[kv.LockState, error] {
	return func(yield func(kv.LockState, error) bool) { s.task(ctx).WatchLock(name)(yield) }
}
