package wire

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

func init() {
	register[Raft](64)
	register[Nudge](65)
	register[Absent](66)
	register[SnapshotPage](67)
	register[SnapshotAck](68)
	register[Digest](69)
	register[Vitals](70)
	register[Publish](71)
	register[FindArcs](72)
	register[Request](73)
	register[Answer](74)
	register[Farewell](75)
	register[Synced](76)
	register[Challenge](77)
}

// Envelope addresses a message from one replica of an arc to another.
type Envelope struct {
	Arc        Arc
	Generation uint32
	From, To   uint64
	// Life is the one that the receiver's disk must have.
	Life uint64
	// Mark is the sender's last synced write, at the moment of sending.
	Mark Mark
}

// Addressed is a message with an Envelope.
type Addressed interface {
	Message
	Address() *Envelope
}

// Address implements Addressed.
func (e *Envelope) Address() *Envelope { return e }

// Fields implements field.Lister.
func (e *Envelope) Fields(c *codec.Codec) {
	e.Arc.Field(c, 1)
	field.Uint(c, 2, &e.Generation)
	field.Uint(c, 3, &e.From)
	field.Uint(c, 4, &e.To)
	field.Fixed(c, 5, &e.Life)
	e.Mark.Field(c, 6)
}

// Raft carries one message of the Raft library.
type Raft struct {
	Envelope
	Type                                     raftpb.MessageType
	Term, LogTerm, Index, Commit, RejectHint uint64
	Reject                                   bool
	Context                                  []byte
	Entries                                  []*raftpb.Entry
	// Settled is a leader's word that its arc needs no repair.
	Settled bool
	// Clock is a responder's wall clock.
	Clock Millis
	// Stamp is the moment of a request, and in a response the last that came before Clock was read.
	Stamp uint64
}

// Code implements codec.Coder.
func (m *Raft) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Raft) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Int(c, 2, &m.Type)
	field.Uint(c, 3, &m.Term)
	field.Uint(c, 4, &m.LogTerm)
	field.Uint(c, 5, &m.Index)
	field.Uint(c, 6, &m.Commit)
	field.Uint(c, 7, &m.RejectHint)
	field.Bool(c, 8, &m.Reject)
	field.Bytes(c, 9, &m.Context)
	field.Packed(c, 10, func() { CodeEntries(c, m.Index, &m.Entries) })
	field.Bool(c, 11, &m.Settled)
	field.Int(c, 12, &m.Clock)
	field.Fixed(c, 13, &m.Stamp)
}

// CodeEntries codes the log entries that follow index prev.
func CodeEntries(c *codec.Codec, prev uint64, entries *[]*raftpb.Entry) {
	codec.Slice(c, entries, 1<<20, func(c *codec.Codec, e **raftpb.Entry) {
		if !c.Reading() {
			term, kind := (*e).GetTerm(), (*e).GetType()
			codec.Uint(c, &term)
			codec.Int(c, &kind)
			c.Bytes(&(*e).Data)
			return
		}
		prev++
		// One allocation holds the entry and all that it points to.
		n := &struct {
			raftpb.Entry
			index, term uint64
			kind        raftpb.EntryType
		}{index: prev}
		codec.Uint(c, &n.term)
		codec.Int(c, &n.kind)
		c.Bytes(&n.Data)
		c.Require(n.kind == raftpb.EntryNormal || n.kind == raftpb.EntryConfChangeV2)
		n.Index, n.Term, n.Type = &n.index, &n.term, &n.kind
		*e = &n.Entry
	})
}

// Nudge asks a sleeping leader for a sign of life.
type Nudge struct {
	Envelope
	// Epoch is the index of the sender's descriptor.
	Epoch uint64
}

// Code implements codec.Coder.
func (m *Nudge) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Nudge) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Uint(c, 2, &m.Epoch)
}

// Absent returns an envelope that no replica took.
type Absent struct {
	Envelope
	// Gone says that the replica will never answer. Otherwise the peer needs the
	// sender's descriptor.
	Gone bool
}

// Code implements codec.Coder.
func (m *Absent) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Absent) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Bool(c, 2, &m.Gone)
}

// Digest is a replica's checksum of its records at one log index.
type Digest struct {
	Envelope
	Index, Sum uint64
}

// Code implements codec.Coder.
func (m *Digest) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Digest) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Envelope)
	field.Uint(c, 2, &m.Index)
	field.Fixed(c, 3, &m.Sum)
}

// MaxPublished bounds the descriptors in one Publish.
const MaxPublished = 1024

// Publish spreads descriptors.
type Publish struct{ Descriptors []Descriptor }

// Code implements codec.Coder.
func (m *Publish) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Publish) Fields(c *codec.Codec) {
	field.Repeated(c, 1, &m.Descriptors, MaxPublished)
}

// Farewell asks a member to confirm that its disk has the descriptor which removed
// the sender. Until a majority has, the arc may need the sender to prove it.
type Farewell struct {
	Descriptor Descriptor
	Confirmed  bool
}

// Code implements codec.Coder.
func (m *Farewell) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Farewell) Fields(c *codec.Codec) {
	field.Group(c, 1, &m.Descriptor)
	field.Bool(c, 2, &m.Confirmed)
	c.Require(m.Descriptor.Members.Viable())
}

// FindArcs asks for the descriptors of the positions clockwise from First to Last.
type FindArcs struct{ First, Last uint64 }

// Code implements codec.Coder.
func (m *FindArcs) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *FindArcs) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.First)
	field.Fixed(c, 2, &m.Last)
}
