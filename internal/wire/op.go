package wire

import (
	"encoding/binary"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// Table is a set of keys of its own, so that no user's key meets the ring's.
type Table uint8

// The tables.
const (
	// Users holds the keys that users put.
	Users Table = iota
	// Uploads has one record for each chunked value whose chunks must stay. Its
	// key is an upload ID, and its value starts with an UploadState.
	Uploads
	// Chunks holds the pieces of chunked values. Keys start with an upload ID.
	Chunks
	// Locks holds the leases of `peer lock`.
	Locks
	// System holds the ring's own records, such as evictions.
	System
	// Tables counts the tables.
	Tables
)

// UploadIDSize is the length of an upload ID. Its first eight bytes are the
// position of the key that it is for, so that both lie in one arc. A chunked
// value's manifest starts with its upload ID.
const UploadIDSize = 24

// UploadState is the first byte of a record in Uploads.
type UploadState = byte

// The life of an upload. Its chunks may go once its record is gone.
const (
	// UploadOpen has a TTL, which the uploader renews.
	UploadOpen UploadState = iota
	// UploadCommitted has no TTL. Putting the manifest makes it so.
	UploadCommitted
	// UploadSuperseded has a TTL of ReaderGrace, which readers may renew.
	// Overwriting, removing or expiring the manifest makes it so.
	UploadSuperseded
)

// ReaderGrace is how long the chunks of a superseded value stay unasked.
const ReaderGrace = 6 * time.Second

// Position returns the top 64 bits of a key's GUID, which decide its arc.
func Position(table Table, key string) uint64 {
	if table == Uploads && len(key) >= 8 {
		return binary.BigEndian.Uint64([]byte(key[:8]))
	}
	return guid.Of([]byte(key)).Hi
}

// Kinds of Op beyond those of package kv.
const (
	// Scan returns, in the order of their positions, a page of the records at
	// or after From, within one arc, whose keys start with Key. A page never
	// ends between two records of one position, and may be empty.
	Scan kv.Kind = 16 + iota
	// Poll returns the changes after Version in the arc that holds From, to
	// Key or, with Prefix, to the keys that start with it. It waits a while for
	// one. With Version 0 it returns at once, with the version to go on from.
	Poll
	// Expire removes a key if its time has come. Only leaders make it.
	Expire
)

// Op is an operation as arcs see it. Its value is at most kv.MaxInline long.
type Op struct {
	kv.Op
	Table Table
	// Manifest marks the Value of a Put as the manifest of an open upload.
	Manifest bool
	// From is the position where a Scan or Poll looks.
	From uint64
	// Limit, if above zero, is the number of records that a Scan should return.
	Limit uint32
	// Values makes a Scan return values too.
	Values bool
	// Prefix makes a Poll match every key that starts with Key.
	Prefix bool
}

// Writes reports whether the operation goes through an arc's log.
func (o *Op) Writes() bool {
	return o.Kind != kv.Get && o.Kind != kv.Stat && o.Kind != Scan && o.Kind != Poll
}

// Position returns the position that decides the operation's arc.
func (o *Op) Position() uint64 {
	if o.Kind == Scan || o.Kind == Poll {
		return o.From
	}
	return Position(o.Table, o.Key)
}

// Code implements codec.Coder.
func (o *Op) Code(c *codec.Codec) {
	codec.Uint(c, &o.Kind)
	codec.Uint(c, &o.Table)
	c.Flags(&o.KeepTTL, &o.Stale, &o.Manifest, &o.Values, &o.Prefix)
	c.String(&o.Key)
	c.Bytes(&o.Value)
	codec.Uint(c, &o.If)
	codec.Uint(c, &o.Version)
	codec.Int(c, &o.TTL)
	codec.Int(c, &o.Delta)
	codec.Uint(c, &o.From)
	codec.Uint(c, &o.Limit)
}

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
	Change   Change
}

// MaxPolledValue is the size of the largest value that a change carries.
const MaxPolledValue = 64 << 10

// MaxPage bounds the items of one Result.
const MaxPage = 8192

// Code implements codec.Coder.
func (i *Item) Code(c *codec.Codec) {
	c.String(&i.Key)
	c.Bytes(&i.Value)
	codec.Int(c, &i.Size)
	codec.Uint(c, &i.Version)
	codec.Int(c, &i.TTL)
	c.Flags(&i.Manifest)
	codec.Uint(c, &i.Change)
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
	// that answered a Poll. An arc that ends sooner than before has split: poll
	// the rest from the same version as this time.
	Last uint64
	// Gap says that a Poll may have missed changes before its Items.
	Gap bool
	// Missing names the replicas that did not answer, after Unavailable or
	// Unknown. It is not sent.
	Missing []guid.ID
}

// Code implements codec.Coder.
func (r *Result) Code(c *codec.Codec) {
	codec.Uint(c, &r.Status)
	c.Flags(&r.Existed, &r.Manifest, &r.Gap)
	c.Bytes(&r.Value)
	codec.Uint(c, &r.Version)
	codec.Int(c, &r.Size)
	codec.Int(c, &r.TTL)
	codec.Int(c, &r.Number)
	codec.List(c, &r.Items, MaxPage)
	codec.Uint(c, &r.Last)
}
