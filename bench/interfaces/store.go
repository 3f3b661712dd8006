package main

import (
	"context"
	"errors"
	"time"

	"github.com/kringle/kringle/bench/kvload"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

// store is the Go client, or an embedded peer.
type store interface {
	kv.Database
	pubsub.Bus
}

type storeDoor struct {
	store
	kvload.Stores
}

func through(s store) storeDoor { return storeDoor{s, kvload.Stores{Peers: []kv.Store{s}}} }

func (s storeDoor) do(ctx context.Context, op kv.Op) error {
	_, err := s.Do(ctx, op)
	return err
}

func (s storeDoor) transact(ctx context.Context, ops []kv.Op) error {
	_, err := s.Transact(ctx, kv.Txn{Then: ops})
	return err
}

func (s storeDoor) list(ctx context.Context, r kv.Range) (n int, err error) {
	for _, err = range s.Range(ctx, r) {
		n++
	}
	return n, err
}

func (s storeDoor) removePrefix(ctx context.Context, prefix string) (int, error) {
	removal, err := s.RemovePrefix(ctx, prefix, kv.RemoveOptions{})
	return int(removal.Keys), err
}

func (s storeDoor) lock(ctx context.Context, name string) error {
	_, took := s.Lease(ctx, kv.LeaseOp{Step: kv.Take, Name: name, Holder: "bench", TTL: time.Minute})
	_, released := s.Lease(ctx, kv.LeaseOp{Step: kv.Release, Name: name, Holder: "bench"})
	return errors.Join(took, released)
}

func (s storeDoor) waiters(ctx context.Context, lock string) (int, error) {
	state, err := s.Locks().ReadLock(ctx, lock)
	return len(state.Waiters), err
}

func (s storeDoor) renew(ctx context.Context, lease string) error {
	return s.Leases().RenewLease(ctx, lease)
}

func (s storeDoor) revoke(ctx context.Context, lease string) error {
	return s.Leases().RevokeLease(ctx, lease)
}

func (s storeDoor) watch(ctx context.Context, key string, initial bool, heard func()) (err error) {
	var e kv.Event
	for e, err = range s.WatchWith(ctx, key, kv.WatchOptions{Prefix: initial, Initial: initial}) {
		if e.Kind == kv.Written || e.Kind == kv.Present {
			heard()
		}
	}
	return err
}

func (s storeDoor) publish(ctx context.Context, channel string, data []byte) error {
	return s.Publish(ctx, channel, data)
}

func (s storeDoor) subscribe(ctx context.Context, channel string, heard func()) (err error) {
	var e pubsub.Event
	for e, err = range s.Subscribe(ctx, channel) {
		if e.Kind == pubsub.Message {
			heard()
		}
	}
	return err
}
