package rpc

import (
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
)

// A GET of CallsPath that upgrades to Protocol turns its connection into
// frames: four bytes of length, then a Request one way and a Reply the other.
// Replies come in any order.
const (
	CallsPath = "/v1/calls"
	Protocol  = "kringle-calls/1"
)

const (
	// MaxFramed is the size of the largest value in a frame. A larger one is
	// streamed by a request of its own.
	MaxFramed = kv.MaxInline
	maxFrame  = MaxFramed + kv.MaxKey + 128
	// Goodbye is the ID of a last Reply, which says that no call that is still
	// unanswered was started, or will be.
	Goodbye = 0
)

// Request is one call.
type Request struct {
	ID uint64
	Op kv.Op
}

// Code lists the fields.
func (r *Request) Code(c *codec.Codec) {
	codec.Uint(c, &r.ID)
	c.Require(r.ID != Goodbye)
	codec.Uint(c, &r.Op.Kind)
	c.String(&r.Op.Key)
	c.Bytes(&r.Op.Value)
	codec.Uint(c, &r.Op.If)
	codec.Uint(c, &r.Op.Version)
	codec.Int(c, &r.Op.TTL)
	codec.Int(c, &r.Op.Delta)
	c.Flags(&r.Op.KeepTTL, &r.Op.Stale)
}

// Reply is the outcome of the call with its ID.
type Reply struct {
	ID     uint64
	Result kv.Result
	// Failure has no Code if the call succeeded.
	Failure Error
}

// Code lists the fields.
func (r *Reply) Code(c *codec.Codec) {
	codec.Uint(c, &r.ID)
	c.Bytes(&r.Result.Value)
	codec.Uint(c, &r.Result.Version)
	codec.Int(c, &r.Result.Size)
	codec.Int(c, &r.Result.TTL)
	codec.Int(c, &r.Result.Number)
	c.Flags(&r.Result.Existed)
	c.String(&r.Failure.Code)
	c.String(&r.Failure.Message)
}

// ReadFrame fills v from the next frame. What v points to is its own.
func ReadFrame(r io.Reader, v codec.Coder) error {
	body, err := codec.ReadFrame(r, maxFrame)
	if err != nil {
		return err
	}
	return codec.Decode(body, v)
}
