package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// The kinds of Op that locks use, all in the table Locks. Key is the lock's name, and Value
// a Contender. A write that fails its condition has the milliseconds that the lock's holder
// has left as its Number.
const (
	// TakeLock takes a free lock for TTL, or renews the contender's.
	TakeLock = ReadLeased + 1 + iota
	// QueueForLock is TakeLock, but where that fails it takes or renews a place in the queue.
	// If that is full, it answers Busy with Existed set.
	QueueForLock
	// RenewLock and NoteLock fail unless the contender holds the lock.
	RenewLock
	NoteLock
	// ReleaseLock gives up the lock, or a place in its queue.
	ReleaseLock

	// ReadLock returns the holder and then the waiters as Items, with the note as Value and
	// the fencing token as the first one's Version.
	ReadLock
	// AwaitLock waits for up to TTL until the contender holds the lock, and returns its token.
	// Otherwise it fails its condition with the holder as Value or, if no lease runs, with NotFound.
	AwaitLock
)

// Contender is who holds a lock or asks for it.
type Contender struct{ Holder, Note string }

// Code implements codec.Coder.
func (c *Contender) Code(co *codec.Codec) {
	co.String(&c.Holder)
	co.String(&c.Note)
	co.Require(c.Holder != "" && len(c.Holder) <= kv.MaxKey && len(c.Note) <= kv.MaxNote)
}
