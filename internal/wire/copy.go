package wire

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// Copy is a peer's report on one replica that it holds.
type Copy struct {
	Descriptor Descriptor
	// ID is the replica's own.
	ID uint64
	// Leader is zero if the replica knows of none.
	Leader  guid.ID
	Leading bool
	// Retired replicas have data but no vote. Blank ones have no data yet.
	Retired, Blank bool
	// Halted replicas have met an entry that they cannot apply.
	Halted bool
	// Bytes is the length of all its keys and values.
	Bytes int64
	Level Level
	// Last is the end of its log.
	Last Point
}

// Code implements codec.Coder.
func (r *Copy) Code(c *codec.Codec) { field.Code(c, r) }

// Fields implements field.Lister.
func (r *Copy) Fields(c *codec.Codec) {
	field.Group(c, 1, &r.Descriptor)
	field.Uint(c, 2, &r.ID)
	field.ID(c, 3, &r.Leader)
	field.Bool(c, 4, &r.Leading)
	field.Bool(c, 5, &r.Retired)
	field.Bool(c, 6, &r.Blank)
	field.Bool(c, 7, &r.Halted)
	field.Int(c, 8, &r.Bytes)
	field.Uint(c, 9, &r.Level)
	r.Last.Field(c, 10)
	c.Require(r.Descriptor.Members.Viable())
}

// Revival tells a peer to start an arc again from its own copy, or empty.
type Revival struct {
	Arc Arc
	// Above is the greatest generation seen in the arc.
	Above uint32
	// Empty says that no copy is left.
	Empty bool
}

// Code implements codec.Coder.
func (r *Revival) Code(c *codec.Codec) { field.Code(c, r) }

// Fields implements field.Lister.
func (r *Revival) Fields(c *codec.Codec) {
	r.Arc.Field(c, 1)
	field.Uint(c, 2, &r.Above)
	field.Bool(c, 3, &r.Empty)
}
