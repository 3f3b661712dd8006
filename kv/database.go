package kv

import (
	"context"
	"iter"
)

// Database is all that an embedded peer and a client both offer on keys, locks and leases.
// Store is the part that stays as it is, for programs that implement it.
type Database interface {
	Store
	Transactor
	Ranger
	// WatchWith is Watch with options: to resume from an event's Token, or to start with the
	// keys that exist.
	WatchWith(ctx context.Context, key string, o WatchOptions) iter.Seq2[Event, error]
	// Locks shows who holds each lock, and who waits for it.
	Locks() LockReader
	// Leases manages the leases of keys.
	Leases() Leaser
}
