package wire

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// Stamp makes a write happen at most once, however often it is tried.
type Stamp struct {
	// Session names one run of the asking peer.
	Session uint64
	// Slot has one write in flight at a time, each with a greater Seq.
	Slot uint16
	Seq  uint64
	// Since is an index that the arc's log had reached before the first try.
	Since uint64
}

// Code implements codec.Coder.
func (s *Stamp) Code(c *codec.Codec) {
	c.Fixed(&s.Session)
	codec.Uint(c, &s.Slot)
	codec.Uint(c, &s.Seq)
	codec.Uint(c, &s.Since)
}

// Field codes the stamp as one tagged field.
func (s *Stamp) Field(c *codec.Codec, n field.Number) { field.Packed(c, n, func() { s.Code(c) }) }

// Request is one try at an operation.
type Request struct {
	Stamp
	// Attempt grows with every request of the session.
	Attempt uint64
	// Epoch is that of the asker's descriptor. The answer brings a newer one.
	Epoch uint64
	// Doubt says that the supposed leader did not answer an earlier try.
	Doubt bool
	Op    Op
	// Needs is the operation's level, so that a release which does not know all of
	// its fields refuses it.
	Needs Level
	// Waited is the time since the first try. Of writes that wait for one key, the oldest goes first.
	Waited time.Duration
}

// Code implements codec.Coder.
func (m *Request) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Request) Fields(c *codec.Codec) {
	m.Field(c, 1)
	field.Uint(c, 2, &m.Attempt)
	field.Uint(c, 3, &m.Epoch)
	field.Bool(c, 4, &m.Doubt)
	field.Group(c, 5, &m.Op)
	field.Uint(c, 6, &m.Needs)
	field.Int(c, 7, &m.Waited)
}

// Verdict is what became of one attempt.
type Verdict uint8

// The verdicts.
const (
	// Decided carries the operation's result, from the arc's log if it writes.
	Decided Verdict = iota
	// Declined carries a status that says why this attempt was not made.
	Declined
	// Elsewhere says that this attempt was not made, and where to try next.
	Elsewhere
	// Unclear says that the attempt may still take effect.
	Unclear
	// TooOld says that the arc no longer remembers writes as old as Since.
	TooOld
)

// Answer ends one attempt.
type Answer struct {
	Session, Attempt uint64
	Verdict          Verdict
	Result           Result
	// Arc is the one that answered, and Index its applied index.
	Arc   Arc
	Index uint64
	// Leader is a hint of Elsewhere and Unclear.
	Leader     guid.ID
	Descriptor *Descriptor
	// Retired says, with Elsewhere, that the peer's replica has no vote.
	Retired bool
}

// Code implements codec.Coder.
func (m *Answer) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Answer) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.Session)
	field.Uint(c, 2, &m.Attempt)
	field.Uint(c, 3, &m.Verdict)
	field.Group(c, 4, &m.Result)
	m.Arc.Field(c, 5)
	field.Uint(c, 6, &m.Index)
	field.Peer(c, 7, &m.Leader)
	field.Optional(c, 8, &m.Descriptor)
	field.Bool(c, 9, &m.Retired)
}
