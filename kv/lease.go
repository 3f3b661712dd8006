package kv

import (
	"context"
	"iter"
	"time"
)

// Leaser manages the leases of keys. A Put joins a lease by naming it in Op.Lease, and its
// key goes when the lease ends. These leases are apart from keys and from locks: one name
// may be used for all three. Each call is safe to repeat after ErrUnknown.
type Leaser interface {
	// GrantLease starts a lease that ends ttl after its last renewal. If the lease exists,
	// it keeps its keys, and is renewed with the new length.
	GrantLease(ctx context.Context, name string, ttl time.Duration) error
	// RenewLease gives a lease its whole length again, and changes none of its keys. It fails
	// with ErrCondition if the lease has ended.
	RenewLease(ctx context.Context, name string) error
	// RevokeLease ends a lease, and returns once its keys are gone. Revoking a lease that
	// has ended succeeds.
	RevokeLease(ctx context.Context, name string) error
	// ReadLease describes a lease, or fails with ErrNotFound.
	ReadLease(ctx context.Context, name string) (LeaseState, error)
	// ListLeases yields the leases whose names start with prefix, sorted by name.
	ListLeases(ctx context.Context, prefix string) iter.Seq2[LeaseState, error]
	// LeaseKeys yields the keys of a lease, in no particular order, or fails with ErrNotFound.
	LeaseKeys(ctx context.Context, name string) iter.Seq2[string, error]
}

// LeaseState is a lease at one moment.
type LeaseState struct {
	Name string
	// Length is what each renewal gives it, and TTL the time that it has left.
	Length, TTL time.Duration
}

// Lease is a lease of keys that is renewed in the background.
type Lease interface {
	// Name is what Op.Lease takes.
	Name() string
	// Context ends at Revoke or, with the cause ErrLeaseLost, when renewals fail: a
	// quarter of the lease before the ring would remove its keys.
	Context() context.Context
	// Revoke ends the lease and removes its keys. It returns ErrLeaseLost if that came first.
	Revoke() error
}
