package rpc

import (
	"bufio"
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
	// ExtendedHeader is sent by a client or peer that is later than the first release.
	// Replies then have more fields, and a quiet watch tells its progress.
	ExtendedHeader = "Kringle-Extended"
)

const (
	// MaxFramed is the size of the largest value in a frame. A larger one is
	// streamed by a request of its own.
	MaxFramed = kv.MaxInline
	// MaxRequest bounds the frame of a Request. A Reply may hold all that a transaction has read.
	MaxRequest = MaxFramed + 2*kv.MaxKey + 256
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
	// Extended adds the fields that the first release refuses. It is not sent.
	Extended bool
}

// Code lists the fields.
func (r *Reply) Code(c *codec.Codec) {
	codec.Uint(c, &r.ID)
	wire.CodeResult(c, &r.Result)
	c.String(&r.Failure.Code)
	c.String(&r.Failure.Message)
	if r.Extended || c.Reading() {
		(*resultExtras)(&r.Result).Fields(c)
	}
}

// ReadSize takes the header of the next frame, and returns the size of its body.
func ReadSize(r *bufio.Reader, limit int) (int, error) {
	header, err := r.Peek(codec.HeaderSize)
	if err != nil {
		return 0, err
	}
	defer r.Discard(codec.HeaderSize) //nolint:errcheck // The bytes are there.
	return codec.BodySize(header, limit)
}

// ReadFrame fills v from the next frame. What v points to is its own.
func ReadFrame(r *bufio.Reader, v codec.Coder) error {
	size, err := ReadSize(r, maxPacked)
	if err != nil {
		return err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return codec.Decode(body, v)
}
