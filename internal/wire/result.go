package wire

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

// Status is how an operation ended.
type Status uint8

// The ends of an operation. Only OK and Unknown can have changed anything.
const (
	OK Status = iota
	NotFound
	ConditionFailed
	NotNumber
	Overflow
	// UploadGone refuses a manifest whose upload is no longer open.
	UploadGone
	Invalid
	Denied
	DiskFull
	// Damaged says that the only copy of the record fails its checksum.
	Damaged
	// Busy says that a queue is full.
	Busy
	// Unavailable says that no leader with a majority was found in time.
	Unavailable
	Unknown
	// TooNew says that the operation needs a higher Level than its arc has.
	TooNew
	// NoVoters is Unavailable for an arc that starting peers will not bring back,
	// because too many of its replicas have retired.
	NoVoters
	// Blocked says that a transaction has the key. The operation may be tried again as it is.
	Blocked
	// Conflict is Blocked for a step that must not wait.
	Conflict
	// Straddles says that the keys of a transaction's step lie in more than one arc.
	Straddles
	// Aborted refuses the Commit of a transaction that another peer may have given up.
	Aborted
)

// Change says what happened to a key.
type Change uint8

// The changes that a Poll reports.
const (
	Written Change = iota
	Removed
	Expired
)

// Item is a record that a Scan found, or a change that a Poll found.
type Item struct {
	Key string
	// Value is left out by a Scan without Values, unless it is a manifest, and
	// by a Poll when it is over MaxPolledValue.
	Value    []byte
	Size     int64
	Version  kv.Version
	TTL      time.Duration
	Manifest bool
	Leased   bool
	Change   Change
	// ExpireAt is in Unix milliseconds. A peer below level 2 gives only the TTL.
	ExpireAt int64
}

// MaxPolledValue is the size of the largest value that a change carries.
const MaxPolledValue = 64 << 10

// MaxPage bounds the items of one Result.
const MaxPage = 8192

// Fields implements field.Lister.
func (i *Item) Fields(c *codec.Codec) {
	field.String(c, 1, &i.Key)
	field.Bytes(c, 2, &i.Value)
	field.Int(c, 3, &i.Size)
	field.Uint(c, 4, &i.Version)
	field.Int(c, 5, &i.TTL)
	field.Bool(c, 6, &i.Manifest)
	field.Uint(c, 7, &i.Change)
	field.Int(c, 8, &i.ExpireAt)
	field.Bool(c, 22, &i.Leased)
}

// Result is the outcome of an Op. After a Poll, Version is the one to go on
// from. After a failed condition it is the key's, or 0.
type Result struct {
	kv.Result
	Status Status
	// Manifest says that Value is a manifest, which a Stat returns too.
	Manifest bool
	Items    []Item
	// Last is the last position that a Scan covered, or the last one of the arc
	// that answered a Poll. After NotFound it is the arc's version.
	Last uint64
	// Next is the name at which a Scan by Names goes on, or empty at its end.
	Next string
	// Gap says that a Poll cannot tell all changes, and More that some did not fit.
	Gap, More bool
	// Arc is the one that decided. It is not sent, since the Answer has it.
	Arc Arc
	// Blocker is the peer whose disk is full, or whose release is too old.
	Blocker guid.ID
	// Holder is the peer that keeps the view of a PinArc.
	Holder guid.ID
	// Missing names the replicas that did not answer, after Unavailable or
	// Unknown. It is not sent.
	Missing []guid.ID
}

// Fields implements field.Lister.
func (r *Result) Fields(c *codec.Codec) {
	field.Packed(c, 1, func() { CodeResult(c, &r.Result) })
	field.Uint(c, 2, &r.Status)
	field.Bool(c, 3, &r.Manifest)
	field.Repeated(c, 4, &r.Items, MaxPage)
	field.Uint(c, 5, &r.Last)
	field.Bool(c, 6, &r.Gap)
	field.ID(c, 7, &r.Blocker)
	field.Int(c, 8, &r.ExpireAt)
	field.String(c, 16, &r.Next)
	field.ID(c, 18, &r.Holder)
	field.Bool(c, 20, &r.More)
	field.Bool(c, 22, &r.Leased)
}
