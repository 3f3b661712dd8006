package arc

import (
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Data formats 1 and 2 had no tagged fields. A folder of theirs keeps its headers and
// markers until they are next written, and its log entries until those are trimmed, so
// this file reads them. Nothing writes them.

// decodeStored reads a value of the state, in today's encoding or in format 2's.
func decodeStored[T any, P codec.Pointer[T]](data []byte) (*T, error) {
	v := new(T)
	err := codec.Decode(data, P(v))
	if err == nil {
		return v, nil
	}
	v = new(T)
	switch old := any(v).(type) {
	case *savedHeader:
		err = codec.Decode(data, format2Header{old})
	case *marker:
		err = codec.Decode(data, format2Marker{old})
	}
	return v, err
}

type format2Header struct{ *savedHeader }

func (h format2Header) Code(c *codec.Codec) {
	var counted, uncounted int64
	h.desc = readFormat2Descriptor(c)
	h.applied.Code(c)
	codec.Uint(c, &h.machine.Version)
	c.Flags(&h.machine.Dependents)
	codec.Int(c, &counted)
	codec.Int(c, &uncounted)
	codec.Uint(c, &h.id)
	c.Fixed(&h.life)
	codec.Uint(c, &h.machine.Space)
	c.Flags(&h.retired)
	h.machine.Level = machine.LevelBase
	h.machine.Size = machine.Size{Bytes: counted, Estimated: true}
}

type format2Marker struct{ *marker }

func (m format2Marker) Code(c *codec.Codec) {
	m.arc.Code(c)
	codec.Uint(c, &m.generation)
	codec.Uint(c, &m.floor)
	m.proof = readFormat2Descriptor(c)
}

func readFormat2Descriptor(c *codec.Codec) *wire.Descriptor {
	var present bool
	d := new(wire.Descriptor)
	c.Flags(&present)
	d.Arc.Code(c)
	codec.Uint(c, &d.Generation)
	d.Epoch.Code(c)
	d.Members = readFormat2Members(c)
	codec.Uint(c, &d.NextID)
	codec.List(c, &d.Splits, wire.MaxBits)
	c.Require(present && d.Members.Viable())
	return d
}

func readFormat2Members(c *codec.Codec) (members []wire.Member) {
	codec.Slice(c, &members, wire.MaxMembers, func(c *codec.Codec, m *wire.Member) {
		codec.Uint(c, &m.ID)
		c.ID(&m.Peer)
		c.Fixed(&m.Life)
		codec.Uint(c, &m.Seat)
	})
	return members
}

// The first byte of an entry of format 2. That of a tagged one is greater.
const (
	format2Writes = iota
	_             // a change of members
	format2Split
	format2Scrub
)

type format2Entry struct{ *wire.Entry }

func (e format2Entry) Code(c *codec.Codec) {
	var kind uint8
	codec.Uint(c, &kind)
	if kind == format2Writes {
		codec.Int(c, &e.Batch.Time.Earlier)
		codec.Int(c, &e.Batch.Time.Later)
		codec.Slice(c, &e.Batch.Commands, wire.MaxCommands, readFormat2Command)
		return
	}
	codec.Uint(c, &e.Epoch)
	e.Members = readFormat2Members(c)
	e.Split, e.Scrub = kind == format2Split, kind == format2Scrub
}

func readFormat2Command(c *codec.Codec, cmd *wire.Command) {
	op := &cmd.Op
	cmd.Stamp.Code(c)
	c.Fixed(&cmd.Position)
	codec.Uint(c, &op.Kind)
	codec.Uint(c, &op.Table)
	c.Flags(&op.KeepTTL, &op.Stale, &op.Manifest, &op.Values, new(bool)) // The last was for reads alone.
	c.String(&op.Key)
	c.Bytes(&op.Value)
	codec.Uint(c, &op.If)
	codec.Uint(c, &op.Version)
	codec.Int(c, &op.TTL)
	codec.Int(c, &op.Delta)
	codec.Uint(c, &op.From)
	codec.Uint(c, &op.Limit)
	if op.Kind == kv.Add {
		op.TTL = 0 // It was ignored.
	}
}
