package kv

import (
	"context"
	"errors"
	"time"
)

// The lengths of a lock's lease.
const (
	MinLease     = time.Second
	DefaultLease = 15 * time.Second
)

// ErrLeaseLost says that a lock may now be another's.
var ErrLeaseLost = errors.New("the lock's lease was lost")

// LeaseStep says what a LeaseOp does.
type LeaseStep uint8

// The steps of a lease. Each is safe to repeat after ErrUnknown.
const (
	// Take starts a lease if the lock is free or already the Holder's.
	Take LeaseStep = iota
	// Renew extends the Holder's lease.
	Renew
	// Release ends the Holder's lease, if it has one.
	Release
)

// LeaseOp is one step in holding a lock. Locks are apart from keys: a lock and a
// key of one name have nothing to do with each other.
type LeaseOp struct {
	Step LeaseStep
	Name string
	// Holder is any text that no other contender uses.
	Holder string
	// TTL is how long the lease lasts after a Take or Renew.
	TTL time.Duration
}

// LockOptions are the options of taking a lock. The zero value works.
type LockOptions struct {
	// Lease is how long the lock outlives a holder that has died.
	Lease time.Duration
	// NoWait fails with ErrCondition if another holds the lock.
	NoWait bool
	// Waiting, if set, is called once if the lock cannot be had at once, and why.
	Waiting func(reason error)
}

// Lock is a lock that is held. Its lease is renewed in the background.
type Lock interface {
	// Token is the fencing token: greater than that of every earlier holder. Send
	// it with each request, so that the receiver can refuse an earlier holder.
	Token() Version
	// Context ends at Unlock or, with the cause ErrLeaseLost, when renewals fail:
	// a quarter of the lease before the ring would give the lock to another.
	Context() context.Context
	// Unlock releases the lock. It returns ErrLeaseLost if that came first.
	Unlock() error
}
