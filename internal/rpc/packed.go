package rpc

import (
	"fmt"
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// What the first release's frames cannot say is packed into the Value of an Op of one of
// these kinds, which that release refuses.
const (
	// TxnKind has a FramedTxn. The reply's Number is TxnResult.Failed, and its Value holds
	// FramedResults if the transaction reads.
	TxnKind kv.Kind = 64 + iota
	// FullKind has a FullOp.
	FullKind
	// LockKind has a FramedLockStep. The reply's Version is the fencing token.
	LockKind
	// HoldKind has FramedKeys to hold. The reply's Version names the hold, and the Op of the
	// transaction that ends it has that Version.
	HoldKind
)

// PackedType marks a FramedTxn in a request to TxnPath, and FramedResults in its answer.
// It also marks a stream that has frames among its lines.
const PackedType = "application/x-kringle-packed"

// maxPacked leaves room for the numbers of each item, and the name of its lease.
const maxPacked = kv.MaxTxnBytes + kv.MaxTxnItems*256

// ReadPackedTxn reads a FramedTxn of size bytes.
func ReadPackedTxn(r io.Reader, size int64) (kv.Txn, error) {
	if size < 0 {
		return kv.Txn{}, Invalidf("a packed transaction needs a Content-Length")
	}
	if size > maxPacked {
		return kv.Txn{}, fmt.Errorf("%w: with the names of its leases, the transaction is over %d MiB; split it", kv.ErrTooLarge, maxPacked>>20)
	}
	packed := make([]byte, size)
	if _, err := io.ReadFull(r, packed); err != nil {
		return kv.Txn{}, err
	}
	var txn FramedTxn
	if codec.Decode(packed, &txn) != nil {
		return kv.Txn{}, Invalidf("this is no packed transaction; send JSON")
	}
	return kv.Txn(txn), nil
}

// Reads reports whether an operation changes nothing.
func Reads(op kv.Op) bool { return op.Kind == kv.Get || op.Kind == kv.Stat }

// Pack returns op as a frame can carry it.
func Pack(op kv.Op) kv.Op {
	if op.ExpireAt == 0 && op.Lease == "" {
		return op
	}
	return kv.Op{Kind: FullKind, Value: codec.Append(nil, new(FullOp(op)))}
}

// FullOp is an Op with all its fields.
type FullOp kv.Op

// Code lists the fields.
func (o *FullOp) Code(c *codec.Codec) { codeFullOp(c, (*kv.Op)(o)) }

func codeFullOp(c *codec.Codec, op *kv.Op) {
	wire.CodeOp(c, op)
	codec.Int(c, &op.ExpireAt)
	c.String(&op.Lease)
}

// FramedTxn is a transaction in a frame.
type FramedTxn kv.Txn

// Code lists the fields.
func (t *FramedTxn) Code(c *codec.Codec) {
	codec.Slice(c, &t.If, kv.MaxTxnItems, func(c *codec.Codec, compare *kv.Compare) {
		c.String(&compare.Key)
		codec.Uint(c, &compare.If)
		codec.Uint(c, &compare.Version)
		c.Bytes(&compare.Value)
	})
	codec.Slice(c, &t.Then, kv.MaxTxnItems, codeFullOp)
}

// FramedKeys is keys in a frame.
type FramedKeys []string

// Code lists the fields.
func (k *FramedKeys) Code(c *codec.Codec) {
	codec.Slice(c, (*[]string)(k), kv.MaxTxnItems, (*codec.Codec).String)
}

// FramedResults is the results of a transaction.
type FramedResults []kv.Result

// Code lists the fields.
func (r *FramedResults) Code(c *codec.Codec) {
	codec.Slice(c, (*[]kv.Result)(r), kv.MaxTxnItems, func(c *codec.Codec, result *kv.Result) {
		wire.CodeResult(c, result)
		field.Code(c, (*resultExtras)(result))
	})
}

// FramedLockStep is a step in holding a lock.
type FramedLockStep kv.LeaseOp

// Code lists the fields.
func (s *FramedLockStep) Code(c *codec.Codec) {
	codec.Uint(c, &s.Step)
	c.String(&s.Name)
	c.String(&s.Holder)
	codec.Int(c, &s.TTL)
	c.String(&s.Note)
	codec.Int(c, &s.Wait)
}

// resultExtras is what codeResult leaves out.
type resultExtras kv.Result

func (r *resultExtras) Fields(c *codec.Codec) {
	field.Int(c, 1, &r.ExpireAt)
	field.Bool(c, 2, &r.Leased)
}
