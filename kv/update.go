package kv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// Tx is the handle through which the function of Update reads and writes. It sees its own
// writes, which nobody else sees before the function returns. It is for one goroutine.
type Tx struct {
	ctx   context.Context
	store Doer
	txn   Txn
	read  map[string]Result
	// written holds each key's index in txn.Then.
	written map[string]int
}

// Get returns the value of key, or ErrNotFound.
func (tx *Tx) Get(key string) ([]byte, error) {
	if i, ok := tx.written[key]; ok {
		op := tx.txn.Then[i]
		return found(key, op.Value, op.Kind == Put)
	}
	r, ok := tx.read[key]
	if !ok {
		var err error
		r, err = tx.store.Do(tx.ctx, Op{Kind: Get, Key: key})
		switch {
		case errors.Is(err, ErrNotFound):
			tx.txn.If = append(tx.txn.If, Compare{Key: key, If: IfAbsent})
		case err != nil:
			return nil, err
		default:
			tx.txn.If = append(tx.txn.If, Compare{Key: key, If: IfVersion, Version: r.Version})
		}
		tx.read[key] = r
	}
	return found(key, r.Value, r.Version != 0)
}

func found(key string, value []byte, exists bool) ([]byte, error) {
	if !exists {
		return nil, fmt.Errorf("%w: %q", ErrNotFound, key)
	}
	return value, nil
}

// Put stores value, which nobody may change afterwards.
func (tx *Tx) Put(key string, value []byte) { tx.PutFor(key, value, 0) }

// PutFor is Put with a TTL.
func (tx *Tx) PutFor(key string, value []byte, ttl time.Duration) {
	tx.write(Op{Kind: Put, Key: key, Value: value, TTL: ttl})
}

// Remove deletes key.
func (tx *Tx) Remove(key string) { tx.write(Op{Kind: Remove, Key: key}) }

func (tx *Tx) write(op Op) {
	if i, ok := tx.written[op.Key]; ok {
		tx.txn.Then[i] = op
		return
	}
	tx.written[op.Key] = len(tx.txn.Then)
	tx.txn.Then = append(tx.txn.Then, op)
}

// Update runs f, and makes its writes as one transaction if nothing that it read has
// changed. Otherwise it runs f again, for as long as ctx lasts, so f should have no other
// effects. If f fails nothing is written.
//
// A run that will be repeated may see keys from different moments. Its error is never
// returned.
func Update(ctx context.Context, store Transactor, f func(*Tx) error) error {
	const (
		longestPause = 100 * time.Millisecond
		unheldRuns   = 2
	)
	var tx *Tx
	var failure error
	run := func() Txn {
		tx = &Tx{ctx: ctx, store: store, read: map[string]Result{}, written: map[string]int{}}
		failure = f(tx)
		if failure != nil {
			tx.txn.Then = nil
		}
		return tx.txn
	}
	holder, mayHold := store.(Holder)
	for runs, pause := 0, time.Millisecond; ; runs, pause = runs+1, min(2*pause, longestPause) {
		var err error
		if mayHold && runs >= unheldRuns && len(tx.txn.Then) > 0 {
			_, err = holder.Hold(ctx, slices.Sorted(maps.Keys(tx.read)), run)
		} else {
			_, err = store.Transact(ctx, run())
		}
		if err == nil {
			return failure
		}
		if !errors.Is(err, ErrCondition) {
			return err
		}
		// By chance, or those who collided would collide again.
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return fmt.Errorf("%w: other writers kept changing the keys: %w", ErrUnavailable, ctx.Err())
		}
	}
}
