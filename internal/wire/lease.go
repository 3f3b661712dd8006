package wire

import (
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/kv"
)

// The kinds of Op that leases of keys use.
const (
	// These are in the table Leases, with the lease's name as Key.

	// GrantLease starts a lease of the length TTL, or renews one with that length. It fails
	// its condition while a lease of that name has ended and is not dropped.
	GrantLease kv.Kind = 56 + iota
	// RenewLease gives a lease its length again.
	RenewLease
	// JoinLease records that a lease may have a key at From. The result's Version is Granted.
	JoinLease
	// RevokeLease ends a lease.
	RevokeLease
	// DropLease removes the record of an ended lease that was granted at Version.
	DropLease

	// ConfirmBinding, in Bindings, ends the checks of a binding that was made at Version.
	ConfirmBinding
	// RemoveLeased and ExpireLeased remove a user's key if it is bound to Binding.
	RemoveLeased
	ExpireLeased
	// ReadLeased returns a page of the keys that are bound to Binding, from From to no further
	// than the end of its Bucket. The result's Last is the last position covered.
	ReadLeased
)

// LeaseID names one lease. A name may be used again, but never with the same version.
type LeaseID struct {
	Name    string
	Granted kv.Version
}

// Fields implements field.Lister.
func (id *LeaseID) Fields(c *codec.Codec) {
	field.String(c, 1, &id.Name)
	field.Uint(c, 2, &id.Granted)
}

// Valid reports that the ID is absent, or could be a lease's.
func (id *LeaseID) Valid() bool { return id == nil || id.Name != "" && len(id.Name) <= kv.MaxKey }

// Bytes is the length of its name, or 0 if the ID is absent.
func (id *LeaseID) Bytes() int {
	if id == nil {
		return 0
	}
	return len(id.Name)
}

// Bucket is the positions that share their first bucketBits. A lease remembers buckets
// and not keys, so that its record stays small.
type Bucket uint16

const bucketBits = 10

// BucketOf returns the bucket of a position.
func BucketOf(position uint64) Bucket { return Bucket(position >> (64 - bucketBits)) }

// First returns the bucket's first position.
func (b Bucket) First() uint64 { return uint64(b) << (64 - bucketBits) }

// Last returns the bucket's last position.
func (b Bucket) Last() uint64 { return b.First() | (1<<(64-bucketBits) - 1) }

// LeaseRecord is the value of a record in Leases.
type LeaseRecord struct {
	Granted kv.Version
	Length  time.Duration
	// End is Removed or Expired once the lease has ended. Its record stays until its keys are gone.
	End Change
	// Buckets is where it may have keys, in order.
	Buckets []Bucket
}

// Ended reports that the lease was revoked or has run out.
func (r *LeaseRecord) Ended() bool { return r.End != Written }

// Code implements codec.Coder.
func (r *LeaseRecord) Code(c *codec.Codec) {
	codec.Uint(c, &r.Granted)
	codec.Int(c, &r.Length)
	codec.Uint(c, &r.End)
	codec.Slice(c, &r.Buckets, 1<<bucketBits, codec.Uint[Bucket])
}

// LeaseBinding is the value of a record in Bindings: the lease of the user's key of the same name.
type LeaseBinding struct {
	Lease LeaseID
	// Made is the record's first version.
	Made kv.Version
}

// Code implements codec.Coder.
func (b *LeaseBinding) Code(c *codec.Codec) {
	c.String(&b.Lease.Name)
	codec.Uint(c, &b.Lease.Granted)
	codec.Uint(c, &b.Made)
}

// Unsettled is work that takes more than one arc. With a Key it is a binding whose lease may
// have ended before it was made. Without, it is an ended lease whose keys must go.
type Unsettled struct {
	LeaseBinding
	Key string
}

// OfLeases reports that only leases and locks' queues write to the table.
func (t Table) OfLeases() bool { return t == Leases || t == Bindings || t == Queues }

// OfLeases reports that the operation's kind is one of leases or locks.
func (o *Op) OfLeases() bool { return GrantLease <= o.Kind && o.Kind <= AwaitLock }

func (o *Op) readsLeases() bool {
	return o.Kind == ReadLeased || o.Kind == ReadLock || o.Kind == AwaitLock
}
