// Package kv holds the words that all of Kringle's interfaces share:
// operations on keys, their results, their limits and their errors.
package kv

import "time"

const (
	// MaxKey is the length of the longest key. The shortest has one byte.
	MaxKey = 4096
	// MaxInline is the size of the largest value that is stored in one piece.
	// A larger one is streamed in chunks of this size.
	MaxInline = 1 << 20
	// MaxValue is the size of the largest value.
	MaxValue = 16 << 30
	// MaxTTL is the longest time to live.
	MaxTTL = 100 * 365 * 24 * time.Hour
	// MaxExpireAt is the latest time of expiry, in Unix milliseconds: the end of the year 9999.
	MaxExpireAt int64 = 253402300799999
)

// Version names one write of a key. A later write has a greater version, also
// after a remove. No write has version 0.
type Version uint64

// Kind says what an Op does.
type Kind uint8

// The kinds of Op.
const (
	// Get reads a value.
	Get Kind = iota
	// Stat is Get without the value.
	Stat
	// Put writes a value.
	Put
	// Remove deletes a key. Removing an absent key succeeds.
	Remove
	// Add adds Delta to a decimal 64-bit integer, and keeps the key's TTL. An
	// absent key counts as 0, and gets the Op's TTL.
	Add
	// Touch gives an existing key a new TTL, or none, and a new version.
	Touch
)

// Condition is what must hold for a write to happen.
type Condition uint8

// The conditions of a write.
const (
	Always Condition = iota
	IfAbsent
	IfPresent
	// IfVersion holds if the key exists and has the Op's Version.
	IfVersion
	// IfValue holds if the key exists and has the Value of a Compare. An Op cannot have it.
	IfValue
)

// Op is one operation on one key.
type Op struct {
	Kind  Kind
	Key   string
	Value []byte
	If    Condition
	// Version is the operand of IfVersion.
	Version Version
	// TTL, if above zero, makes the key expire that long after a Put or Touch, or
	// after an Add that creates it.
	TTL time.Duration
	// ExpireAt, if above zero, takes the place of TTL. It is a time in Unix milliseconds,
	// on the clocks of the key's replicas, and may have passed.
	ExpireAt int64
	// Lease, if set, makes the key of a Put go when that lease ends: see Leaser. The Put
	// fails with ErrCondition if it has ended. An Add or Touch keeps a key's lease.
	Lease string
	// KeepTTL makes a Put leave the key's time of expiry, and its lease, as they are.
	KeepTTL bool
	// Stale lets a Get or Stat read any one replica, which may be behind.
	Stale bool
	// Inline makes a Get of a value over MaxInline fail with ErrTooLarge, instead
	// of gathering it in memory.
	Inline bool
	// AbsentSince, on an embedded peer, is the AsOf of an earlier read of the key. If that
	// may have existed since, a Stat that does not find it sets Changed.
	AbsentSince uint64
	// Delta is the operand of Add.
	Delta int64
}

// Result is the outcome of an Op that succeeded.
type Result struct {
	// Value is what a Get read.
	Value []byte
	// Version is the version that was read or written.
	Version Version
	// Size is the length of the value that a Get or Stat found.
	Size int64
	// TTL is the time that the key has left, or 0 if it does not expire.
	TTL time.Duration
	// ExpireAt is the time at which it does, in Unix milliseconds, or 0.
	ExpireAt int64
	// Number is the sum that an Add stored.
	Number int64
	// Existed tells whether a Remove found the key.
	Existed bool
	// AsOf and Changed come with ErrNotFound: see the Op's AbsentSince.
	AsOf    uint64
	Changed bool
	// Leased tells whether the key that a Get or Stat found has a lease.
	Leased bool
}
