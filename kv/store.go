package kv

import (
	"context"
	"io"
	"iter"
	"time"
)

const (
	// MaxBuffered is the size of the largest value that Do and Submit take or
	// return. Write and Open stream larger ones.
	MaxBuffered = 64 << 20
	// MaxWatched is the size of the largest value that an Event carries.
	MaxWatched = 64 << 10
	// UnknownSize tells Write to read until the end of its input.
	UnknownSize = -1
)

// Doer runs one operation on one key.
type Doer interface {
	// Do waits for the outcome of op. A Get, Stat or Touch of an absent key fails
	// with ErrNotFound. With ErrCondition, the Result has the key's Version, or 0
	// if it is absent. If ctx ends while a write is under way, the error is both
	// ErrUnknown and ctx's. Nobody may change op.Value or the Result's afterwards.
	Do(ctx context.Context, op Op) (Result, error)
}

// Store is a ring's keys, as an embedded peer and a client both offer them. It
// is safe for concurrent use, and its errors wrap those of this package.
type Store interface {
	Doer
	// Submit is Do without the wait. It calls done exactly once, on any goroutine
	// and perhaps before it returns, and done must not block. Operations in flight
	// together take effect in any order.
	Submit(op Op, done func(Result, error))
	// Write is a Put whose value is read from r: exactly size bytes, or all of r
	// with UnknownSize. It stores all or nothing. op.Kind and op.Value are ignored.
	Write(ctx context.Context, op Op, r io.Reader, size int64) (Result, error)
	// Open is a Get that streams the value, for as long as ctx lasts. Only op.Key
	// and op.Stale count.
	Open(ctx context.Context, op Op) (*Value, error)
	// List yields each key that starts with prefix once, sorted by name. It ends
	// with an error rather than skip keys that it cannot reach.
	List(ctx context.Context, prefix string) iter.Seq2[Entry, error]
	// Scan returns about count of those keys (0 picks a number), in no useful order, and
	// the cursor of the next page. The first cursor and the last are 0. A page may
	// be empty. Cursors never expire, and work on any peer.
	Scan(ctx context.Context, prefix string, cursor uint64, count int) (page []Entry, next uint64, err error)
	// Watch yields a Watching event once it is established, and then each change
	// to key or, with prefix, to the keys that start with it, in order per key. It
	// outlasts outages, and ends only with an error, such as that of ctx.
	Watch(ctx context.Context, key string, prefix bool) iter.Seq2[Event, error]
	// Export writes all keys to w as an export file.
	Export(ctx context.Context, w io.Writer) (Totals, error)
	// Import stores the keys of an export file. It reads all of r first, and
	// refuses a cut or damaged file with ErrInvalid before it writes anything.
	Import(ctx context.Context, r io.Reader, o ImportOptions) (Totals, error)
	// Lease takes one step in holding a lock, and returns a fencing token.
	// It fails with ErrCondition if another holds the lock or,
	// for Renew, if the lease has ended.
	Lease(ctx context.Context, op LeaseOp) (Version, error)
}

// Value reads one version of a value, also after the key has changed. It suits
// http.ServeContent: seeking costs nothing until the next read. Close it.
type Value struct {
	io.ReadSeekCloser
	Version Version
	Size    int64
	// TTL is the time that the key had left when it was opened, or 0.
	TTL time.Duration
	// ExpireAt and Leased are those of a Result.
	ExpireAt int64
	Leased   bool
}

// Entry is a key that List or Scan found.
type Entry struct {
	Key     string
	Version Version
	Size    int64
	// TTL is the time that the key has left, or 0 if it does not expire.
	TTL time.Duration
}

// Totals counts what an Export or Import has done.
type Totals struct {
	// Keys counts the keys written, and Bytes the size of their values.
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Skipped counts the keys that an Import left as they were.
	Skipped int64 `json:"skipped"`
}

// ImportOptions are the options of Import.
type ImportOptions struct {
	// Overwrite replaces the keys that exist, which are skipped otherwise.
	Overwrite bool
	// Progress, if set, is called now and then while keys are being written.
	Progress func(Totals)
}
