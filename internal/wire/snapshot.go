package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// Pair is one stored record, as a snapshot carries it.
type Pair struct {
	Table    Table
	Position uint64
	Key      string
	Record   []byte
}

// Fields implements field.Lister.
func (p *Pair) Fields(c *codec.Codec) {
	field.Uint(c, 1, &p.Table)
	field.Fixed(c, 2, &p.Position)
	field.String(c, 3, &p.Key)
	field.Bytes(c, 4, &p.Record)
}

// SnapshotPage is one page of an arc's state.
type SnapshotPage struct {
	Envelope
	Transfer uint64
	Page     uint32
	// Size, on the first page, is the room that all the pages will take.
	Size int64
	// Needed asks the receiver to take it even if that leaves little room.
	Needed bool
	Pairs  []Pair
	// State is all of the arc's state but its records. Only the last page has it.
	State []byte
}

// Code implements codec.Coder.
func (m *SnapshotPage) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *SnapshotPage) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Fixed(c, 2, &m.Transfer)
	field.Uint(c, 3, &m.Page)
	field.Int(c, 4, &m.Size)
	field.Bool(c, 5, &m.Needed)
	field.Repeated(c, 6, &m.Pairs, MaxPage)
	field.Bytes(c, 7, &m.State)
}

// SnapshotAck asks for the next page, or says that the last one is installed.
type SnapshotAck struct {
	Envelope
	Transfer uint64
	Page     uint32
	Refused  bool
}

// Code implements codec.Coder.
func (m *SnapshotAck) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *SnapshotAck) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Fixed(c, 2, &m.Transfer)
	field.Uint(c, 3, &m.Page)
	field.Bool(c, 4, &m.Refused)
}
