package kv

import (
	"context"
	"errors"
	"iter"
	"time"
)

// The lengths of a lease, of a lock or of keys.
const (
	MinLease     = time.Second
	DefaultLease = 15 * time.Second
)

const (
	// MaxNote is the size of the largest note of a lock's contender.
	MaxNote = 4096
	// MaxWaiters is the most that wait for one lock. With their names and notes, they
	// take at most MaxInline bytes.
	MaxWaiters = 1024
	// MaxLockWait is the longest that one Queue step waits.
	MaxLockWait = 5 * time.Second
)

// ErrLeaseLost says that a lock may now be another's, or that a lease's keys may be gone.
var ErrLeaseLost = errors.New("the lease was lost")

// LeaseStep says what a LeaseOp does.
type LeaseStep uint8

// The steps of a lock's lease. Each is safe to repeat after ErrUnknown.
const (
	// Take starts a lease if the lock is free or already the Holder's. A lock is never
	// free while somebody waits for it.
	Take LeaseStep = iota
	// Renew extends the Holder's lease.
	Renew
	// Release ends the Holder's lease, or gives up its place in the queue.
	Release
	// Queue is Take, but if another holds the lock, the Holder gets a place in the queue
	// or keeps the one that it has. It fails with ErrCondition if its turn has not come
	// within Wait: repeat it then. The place, and the lock once it is granted, last for
	// TTL from the start of the latest step.
	Queue
	// SetNote changes the note of the Holder, which must hold the lock.
	SetNote
)

// LeaseOp is one step in holding a lock. Locks are apart from keys: a lock and a
// key of one name have nothing to do with each other.
type LeaseOp struct {
	Step LeaseStep
	Name string
	// Holder is any text that no other contender uses.
	Holder string
	// TTL is how long the lease lasts after a Take, Renew or Queue.
	TTL time.Duration
	// Note is what a Take, Queue or SetNote tells those who read the lock, such as an address.
	Note string
	// Wait is how long a Queue may wait for its turn. It is cut to MaxLockWait, and to a
	// fifth of TTL.
	Wait time.Duration
}

// Contender holds a lock or waits for it.
type Contender struct {
	// Holder is that of its LeaseOps.
	Holder string
	Note   string
	// TTL is the time that it has left unless it renews.
	TTL time.Duration
}

// LockState is a lock at one moment.
type LockState struct {
	Name string
	// Contender holds the lock. It is zero if the lock is free.
	Contender
	// Token is the holder's fencing token.
	Token Version
	// Waiters is the queue, the next holder first.
	Waiters []Contender
}

// LockReader shows who holds locks. With the holder's note, that makes a lock an election.
type LockReader interface {
	// ReadLock returns a lock's state. A free lock is no error.
	ReadLock(ctx context.Context, name string) (LockState, error)
	// ListLocks yields the held locks whose names start with prefix, sorted by name.
	ListLocks(ctx context.Context, prefix string) iter.Seq2[LockState, error]
	// WatchLock yields a lock's state at once, and again when its holder, a note or its queue
	// has changed. It may skip states that pass quickly, but never the latest. It outlasts
	// outages, and ends only with an error, such as that of ctx.
	WatchLock(ctx context.Context, name string) iter.Seq2[LockState, error]
}

// LockOptions are the options of taking a lock. The zero value works.
type LockOptions struct {
	// Lease is how long the lock, or a place in its queue, outlives a contender that has died.
	Lease time.Duration
	// Note is shown to those who read the lock.
	Note string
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
	// Holder is the name under which a LockState shows this holder.
	Holder() string
	// SetNote changes the holder's note. It fails with ErrCondition if the lock is lost.
	SetNote(ctx context.Context, note string) error
	// Context ends at Unlock or, with the cause ErrLeaseLost, when renewals fail:
	// a quarter of the lease before the ring would give the lock to another.
	Context() context.Context
	// Unlock releases the lock. It returns ErrLeaseLost if that came first.
	Unlock() error
}
