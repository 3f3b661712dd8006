package wire

import (
	"encoding/binary"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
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
	// Intents holds, under a user's key, what a transaction that has the key will do to it.
	// Only transactions write here, and a Scan gives the TxnID as each value.
	Intents
	// Decisions holds, under a TxnID, a Decision. Only transactions write here.
	Decisions
	// Leases holds a LeaseRecord under each lease's name, and Bindings a LeaseBinding under each
	// user's key that has a lease.
	Leases
	Bindings
	// Queues holds, under a held lock's name, its token, its note and its waiters.
	Queues
	// Archive holds the changes to watched keys. Each replica trims its own.
	Archive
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
	// Poll returns the version of the arc that holds From and, with Watch and a
	// Version above 0, the changes after that.
	Poll
	// Expire removes a key if its time has come. Only leaders make it.
	Expire

	// The rest are the steps of a transaction, at From: see txn.go.

	// Prepare checks the conditions of Txn.Steps, and leaves an intent on each key.
	Prepare
	// Commit checks the conditions of Txn.Steps, makes their writes, and records that the
	// transaction has committed. That is its moment of effect.
	Commit
	// Resolve turns the intents on the keys of Txn.Steps into writes, or drops them.
	Resolve
	// KeepAlive records that a transaction is still under way.
	KeepAlive
	// Abort decides against a transaction that has no Decision, or whose Decision is Pending
	// and has Version. The result's Number is the TxnState afterwards.
	Abort
	// Forget removes the decisions of Txn.Finished.
	Forget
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
	// Watch is the operand of a Poll, and of the kinds in watch.go.
	Watch *Watch
	// Names makes a Scan go in the order of names.
	Names *Names
	// Binding is the lease that a Put gives its key. It is sent in the place of Lease.
	Binding *LeaseID
	// Txn is the operand of a transaction's step. With a read, it reads beneath that
	// transaction's own intent.
	Txn *Txn
	// Pin is the operand of the kinds in pin.go.
	Pin *Pin
	// Peer, if set, is the only one to ask, for a stale read. It is not sent.
	Peer guid.ID
	// Began is the arc's version when a read began to wait for a transaction, and BlockedAt
	// the key at which a Scan waits. They are not sent.
	Began     kv.Version
	BlockedAt string
}

// Writes reports whether the operation goes through an arc's log.
func (o *Op) Writes() bool {
	switch o.Kind {
	case kv.Get, kv.Stat, Fetch, Scan, Poll:
		return false
	}
	return !o.OfPin() && !o.readsLeases()
}

// StepOfTxn reports that the operation is one of a transaction's.
func (o *Op) StepOfTxn() bool { return Prepare <= o.Kind && o.Kind <= Forget }

// Tidies reports that the operation follows a commit, whose caller has been answered.
func (o *Op) Tidies() bool { return o.Kind == Forget || o.Kind == Resolve && o.Txn.Committed }

// Unblocks reports that other operations may be waiting for this one, since its transaction
// has intents.
func (o *Op) Unblocks() bool {
	mayBeFirst := o.Kind == Prepare || o.Kind == Commit
	return o.StepOfTxn() && (!mayBeFirst || len(o.Txn.Spans) > 0)
}

// AnyReplica reports that a replica may answer without asking the others.
func (o *Op) AnyReplica() bool { return o.Stale && !o.Writes() && o.Kind != Poll }

// Waits reports that the leader may keep the operation until it has news.
func (o *Op) Waits() bool { return o.Kind == AwaitLock }

// ReturnsValue reports that the result may be as large as a value.
func (o *Op) ReturnsValue() bool {
	return o.Kind == kv.Get || o.Kind == PinnedGet || o.Kind == Fetch && o.Values
}

// Bytes is about the memory that the operation takes while it waits.
func (o *Op) Bytes() int {
	bytes := len(o.Key) + len(o.Value) + o.Binding.Bytes() + o.Watch.bytes() + 256
	if o.Txn != nil {
		bytes += o.Txn.bytes()
	}
	return bytes
}

// Position returns the position that decides the operation's arc.
func (o *Op) Position() uint64 {
	if o.Kind == Scan || o.Kind == Poll || o.Kind == Fetch || o.Kind == ReadLeased || o.StepOfTxn() || o.OfPin() {
		return o.From
	}
	return Position(o.Table, o.Key)
}

// Fields implements field.Lister.
func (o *Op) Fields(c *codec.Codec) {
	field.Packed(c, 1, func() { CodeOp(c, &o.Op) })
	field.Uint(c, 2, &o.Table)
	field.Bool(c, 3, &o.Manifest)
	field.Uint(c, 4, &o.From)
	field.Uint(c, 5, &o.Limit)
	field.Bool(c, 6, &o.Values)
	field.Optional(c, 8, &o.Txn)
	field.Uint(c, 9, &o.AbsentSince)
	field.Int(c, 10, &o.ExpireAt)
	field.Optional(c, 16, &o.Names)
	field.Optional(c, 18, &o.Pin)
	field.Optional(c, 20, &o.Watch)
	field.Optional(c, 22, &o.Binding)
}
