package wire

import (
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

// Level numbers the sets of commands that releases can apply. Each includes those
// before it. An arc rises to a level by an entry in its log.
type Level uint32

// Millis is a time on the wall clock, in Unix milliseconds.
type Millis int64

// Time bounds the middle of the clocks of an arc's voters. A TTL starts by the later
// bound and ends by the earlier, so that no one wrong clock or late message ends it early.
type Time struct{ Earlier, Later Millis }

// Command is one write in an arc's log.
type Command struct {
	// Stamp is zero for a leader's own write, which nobody retries.
	Stamp Stamp
	// Position spares each replica the hashing of the key.
	Position uint64
	Op       Op
}

// Fields implements field.Lister.
func (m *Command) Fields(c *codec.Codec) {
	m.Stamp.Field(c, 1)
	field.Fixed(c, 2, &m.Position)
	field.Group(c, 3, &m.Op)
}

// MaxCommands bounds the commands of one Batch.
const MaxCommands = 1 << 17

// Batch is the part of an Entry that the state machine applies.
type Batch struct {
	Time     Time
	Commands []Command
	// Level, if set, raises the arc to that level.
	Level Level
}

// Fields implements field.Lister.
func (b *Batch) Fields(c *codec.Codec) {
	field.Int(c, 1, &b.Time.Earlier)
	field.Int(c, 2, &b.Time.Later)
	field.Repeated(c, 3, &b.Commands, MaxCommands)
	field.Uint(c, 4, &b.Level)
}

// Entry is what one entry of an arc's log asks for. Read it with codec.DecodeExact: a
// replica that skipped a field would differ from the others without knowing.
type Entry struct {
	Batch Batch
	// Epoch, if set, voids the entry unless the arc's descriptor still has that epoch.
	Epoch uint64
	// Members, if set, are the arc's next members.
	Members Members
	// Split ends the arc, and starts its halves.
	Split bool
	// Scrub makes the replicas compare their records.
	Scrub bool
}

// Code implements codec.Coder.
func (e *Entry) Code(c *codec.Codec) { field.Code(c, e) }

// Fields implements field.Lister.
func (e *Entry) Fields(c *codec.Codec) {
	field.Group(c, 1, &e.Batch)
	field.Uint(c, 2, &e.Epoch)
	e.Members.Field(c, 3)
	field.Bool(c, 4, &e.Split)
	field.Bool(c, 5, &e.Scrub)
}
