package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// MaxZone is the length of the longest name of a zone.
const MaxZone = 63

// Vitals tells whether a peer can hold replicas.
type Vitals struct {
	// Life is 0 at a guest.
	Life                    uint64
	Stopping, Leaving, Full bool
	// Room is the bytes that the disk can still take, once those are few. Otherwise
	// it is 0, so that a healthy peer's vitals do not change.
	Room int64
	// Level is the highest that the peer's release can apply.
	Level Level
	// Zone names the peers that may fail together with this one. Empty is a zone of its own.
	Zone string
	// Replicas is r as far as the peer has heard, or 0 from a release that cannot change it.
	Replicas uint8
	// Ask wants the receiver's vitals in return.
	Ask bool
}

// Departing reports that the peer is about to go, for now or for good.
func (m Vitals) Departing() bool { return m.Stopping || m.Leaving }

// Code implements codec.Coder.
func (m *Vitals) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Vitals) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.Life)
	field.Bool(c, 2, &m.Stopping)
	field.Bool(c, 3, &m.Leaving)
	field.Bool(c, 4, &m.Full)
	field.Int(c, 5, &m.Room)
	field.Uint(c, 6, &m.Level)
	field.Bool(c, 7, &m.Ask)
	field.String(c, 8, &m.Zone)
	field.Uint(c, 9, &m.Replicas)
	c.Require(len(m.Zone) <= MaxZone)
}

// Mark names one write to a peer's shared log.
type Mark struct {
	// Run is drawn by chance at each start, so two histories of one folder differ.
	Run uint64
	// Count grows with each write, through all runs.
	Count uint64
}

// Code implements codec.Coder.
func (m *Mark) Code(c *codec.Codec) {
	c.Fixed(&m.Run)
	codec.Uint(c, &m.Count)
}

// Field codes the mark as one tagged field.
func (m *Mark) Field(c *codec.Codec, n field.Number) { field.Packed(c, n, func() { m.Code(c) }) }

// Challenge is how far a peer knows the receiver's disk to have come. The receiver
// looks for that in its own past.
type Challenge struct {
	Life uint64
	Mark Mark
	// Former is the life before Life, or 0.
	Former uint64
}

// Code implements codec.Coder.
func (m *Challenge) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Challenge) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.Life)
	m.Mark.Field(c, 2)
	field.Fixed(c, 3, &m.Former)
}

// Synced tells how far the sender's disk has come.
type Synced struct {
	Life uint64
	Mark Mark
	// Answers, if set, is a challenge that the sender has checked: it has that write,
	// or it has begun a new life.
	Answers *Challenge
}

// Code implements codec.Coder.
func (m *Synced) Code(c *codec.Codec) { field.Code(c, m) }

// Fields implements field.Lister.
func (m *Synced) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &m.Life)
	m.Mark.Field(c, 2)
	field.Optional(c, 3, &m.Answers)
}
