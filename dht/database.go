package dht

import (
	"context"
	"iter"
	"time"

	"github.com/kringle/kringle/internal/lock"
	"github.com/kringle/kringle/kv"
)

var _ kv.Database = (*Node)(nil)

// Range is List from any name to any other, with a limit, and with values.
func (n *Node) Range(ctx context.Context, r kv.Range) iter.Seq2[kv.Item, error] {
	return n.keyService.Range(ctx, r)
}

// RemovePrefix removes the keys that start with prefix: at one moment if they fit in a
// transaction, and otherwise one by one.
func (n *Node) RemovePrefix(ctx context.Context, prefix string, o kv.RemoveOptions) (kv.Removal, error) {
	if !n.Role().Includes(Guest) {
		return kv.Removal{}, n.notAllowed()
	}
	return n.keyService.RemovePrefix(ctx, prefix, o)
}

// WatchWith is Watch with options: to resume from an event's Token, or to start with the
// keys that exist.
func (n *Node) WatchWith(ctx context.Context, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	return n.keyService.WatchWith(ctx, key, o)
}

// Locks shows who holds each lock, and who waits for it.
func (n *Node) Locks() kv.LockReader { return n.keyService }

// Leases manages the leases of keys. Most programs want HoldLease.
func (n *Node) Leases() kv.Leaser { return n.keyService }

// HoldLease starts a lease of keys, which is renewed until Revoke. Its keys outlive a
// program that dies by at most ttl; 0 is kv.DefaultLease.
func (n *Node) HoldLease(ctx context.Context, ttl time.Duration) (kv.Lease, error) {
	return lock.Hold(ctx, n.Leases(), ttl)
}
