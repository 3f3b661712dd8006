package wire

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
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
}

// Envelope addresses a message from one replica of an arc to another.
type Envelope struct {
	Arc        Arc
	Generation uint32
	From, To   uint64
	// Life is the one that the receiver's disk must have.
	Life uint64
}

// Code implements codec.Coder.
func (e *Envelope) Code(c *codec.Codec) {
	e.Arc.Code(c)
	codec.Uint(c, &e.Generation)
	codec.Uint(c, &e.From)
	codec.Uint(c, &e.To)
	c.Fixed(&e.Life)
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
	// Clock is a responder's wall clock, in Unix milliseconds.
	Clock int64
}

// Code implements codec.Coder.
func (m *Raft) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	codec.Int(c, &m.Type)
	for _, n := range [...]*uint64{&m.Term, &m.LogTerm, &m.Index, &m.Commit, &m.RejectHint} {
		codec.Uint(c, n)
	}
	c.Flags(&m.Reject, &m.Settled)
	c.Bytes(&m.Context)
	CodeEntries(c, m.Index, &m.Entries)
	codec.Int(c, &m.Clock)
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
func (m *Nudge) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	codec.Uint(c, &m.Epoch)
}

// Absent returns an envelope that no replica took.
type Absent struct {
	Envelope
	// Gone says that the replica will never answer. Otherwise the peer needs the
	// sender's descriptor.
	Gone bool
}

// Code implements codec.Coder.
func (m *Absent) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	c.Flags(&m.Gone)
}

// Pair is one stored record, as a snapshot carries it.
type Pair struct {
	Table    Table
	Position uint64
	Key      string
	Record   []byte
}

// Code implements codec.Coder.
func (p *Pair) Code(c *codec.Codec) {
	codec.Uint(c, &p.Table)
	c.Fixed(&p.Position)
	c.String(&p.Key)
	c.Bytes(&p.Record)
	c.Require(p.Table < Tables)
}

// SnapshotPage is one page of an arc's state.
type SnapshotPage struct {
	Envelope
	Transfer uint64
	Page     uint32
	Pairs    []Pair
	// State is all of the arc's state but its records. Only the last page has it.
	State []byte
}

// Code implements codec.Coder.
func (m *SnapshotPage) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	c.Fixed(&m.Transfer)
	codec.Uint(c, &m.Page)
	codec.List(c, &m.Pairs, MaxPage)
	c.Bytes(&m.State)
}

// SnapshotAck asks for the next page, or says that the last one is installed.
type SnapshotAck struct {
	Envelope
	Transfer uint64
	Page     uint32
	Refused  bool
}

// Code implements codec.Coder.
func (m *SnapshotAck) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	c.Fixed(&m.Transfer)
	codec.Uint(c, &m.Page)
	c.Flags(&m.Refused)
}

// Digest is a replica's checksum of its records at one log index.
type Digest struct {
	Envelope
	Index, Sum uint64
}

// Code implements codec.Coder.
func (m *Digest) Code(c *codec.Codec) {
	m.Envelope.Code(c)
	codec.Uint(c, &m.Index)
	c.Fixed(&m.Sum)
}

// Vitals tells whether a peer can hold replicas.
type Vitals struct {
	Life                    uint64
	Stopping, Leaving, Full bool
	// Ask wants the receiver's vitals in return.
	Ask bool
}

// Code implements codec.Coder.
func (m *Vitals) Code(c *codec.Codec) {
	c.Fixed(&m.Life)
	c.Flags(&m.Stopping, &m.Leaving, &m.Full, &m.Ask)
}

// MaxPublished bounds the descriptors in one Publish.
const MaxPublished = 1024

// Publish spreads descriptors.
type Publish struct{ Descriptors []Descriptor }

// Code implements codec.Coder.
func (m *Publish) Code(c *codec.Codec) { codec.List(c, &m.Descriptors, MaxPublished) }

// Farewell asks a member to confirm that its disk has the descriptor which removed
// the sender. Until a majority has, the arc may need the sender to prove it.
type Farewell struct {
	Descriptor Descriptor
	Confirmed  bool
}

// Code implements codec.Coder.
func (m *Farewell) Code(c *codec.Codec) {
	m.Descriptor.Code(c)
	c.Flags(&m.Confirmed)
}

// FindArcs asks for the descriptors of the positions clockwise from First to Last.
type FindArcs struct{ First, Last uint64 }

// Code implements codec.Coder.
func (m *FindArcs) Code(c *codec.Codec) {
	c.Fixed(&m.First)
	c.Fixed(&m.Last)
}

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
}

// Code implements codec.Coder.
func (m *Request) Code(c *codec.Codec) {
	m.Stamp.Code(c)
	codec.Uint(c, &m.Attempt)
	codec.Uint(c, &m.Epoch)
	c.Flags(&m.Doubt)
	m.Op.Code(c)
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
}

// Code implements codec.Coder.
func (m *Answer) Code(c *codec.Codec) {
	c.Fixed(&m.Session)
	codec.Uint(c, &m.Attempt)
	codec.Uint(c, &m.Verdict)
	m.Arc.Code(c)
	codec.Uint(c, &m.Index)
	if m.Verdict == Decided || m.Verdict == Declined {
		m.Result.Code(c)
	} else {
		c.Peer(&m.Leader)
	}
	codec.Optional(c, &m.Descriptor)
}
