package rpc

import (
	"io"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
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
	wire.CodeOp(c, &r.Op)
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
	wire.CodeResult(c, &r.Result)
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
