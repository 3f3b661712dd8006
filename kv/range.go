package kv

import (
	"context"
	"iter"
)

// Range selects keys by name. Names compare as bytes. A key must meet every field that
// is set, so the zero value selects all keys.
type Range struct {
	Prefix string
	// From is the least name, and After a name that all are above. To go on with a
	// listing, give its last key as After.
	From, After string
	// Before is a name that all are below.
	Before string
	// Limit, if above zero, is the most keys to yield.
	Limit int
	// Values asks for the values too.
	Values bool
}

// Item is a key that a Range has selected.
type Item struct {
	Entry
	// Value is that of the entry's Version. It is nil unless the Range asks for values,
	// and for a value over MaxInline, which Open reads.
	Value []byte
}

// RemoveOptions are the options of RemovePrefix.
type RemoveOptions struct {
	// All allows the empty prefix, which removes every key.
	All bool
	// Below spares the key that is the prefix itself.
	Below bool
	// Atomic refuses, with ErrTooLarge, more keys than can go at one moment.
	Atomic bool
}

// Removal is what RemovePrefix has done.
type Removal struct {
	// Keys counts the keys that it found and removed.
	Keys int64 `json:"keys"`
	// Atomic says that they all went at one moment.
	Atomic bool `json:"atomic"`
}

// Ranger works on keys in the order of their names.
type Ranger interface {
	// Range yields the selected keys once each, sorted by name. Each is as it was at some
	// moment of the call, and none is missed that exists throughout. They are not all of
	// one moment. It ends with an error rather than skip keys that it cannot reach.
	Range(ctx context.Context, r Range) iter.Seq2[Item, error]
	// RemovePrefix removes the keys that start with prefix. If those that it finds fit
	// one transaction, they go at one moment. More go one by one, and after ErrUnknown some
	// may be left. A key that is created during the call may stay.
	RemovePrefix(ctx context.Context, prefix string, o RemoveOptions) (Removal, error)
}
