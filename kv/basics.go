package kv

import "context"

// Basics gives the type that embeds it short forms of the commonest operations.
type Basics struct{ doer Doer }

// NewBasics returns the short forms of d's operations.
func NewBasics(d Doer) Basics { return Basics{d} }

// Get returns the value of key, or ErrNotFound.
func (b Basics) Get(ctx context.Context, key string) ([]byte, error) {
	r, err := b.doer.Do(ctx, Op{Kind: Get, Key: key})
	return r.Value, err
}

// Put stores value, which nobody may change afterwards, and returns its version.
func (b Basics) Put(ctx context.Context, key string, value []byte) (Version, error) {
	r, err := b.doer.Do(ctx, Op{Kind: Put, Key: key, Value: value})
	return r.Version, err
}

// Remove deletes key. Removing an absent key succeeds.
func (b Basics) Remove(ctx context.Context, key string) error {
	_, err := b.doer.Do(ctx, Op{Kind: Remove, Key: key})
	return err
}
