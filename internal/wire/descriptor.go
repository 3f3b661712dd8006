package wire

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
)

const (
	// MaxBits is the length of the longest prefix that an arc may have.
	MaxBits = 48
	// MaxReplicas is the largest r.
	MaxReplicas = 9
	// MaxMembers has room for a learner too.
	MaxMembers = MaxReplicas + 1
)

// Arc is all GUIDs whose first Bits bits are those of Prefix.
type Arc struct {
	Prefix uint64
	Bits   uint8
}

// ArcOf returns the arc with a prefix of that length that holds a position.
func ArcOf(pos uint64, bits uint8) Arc { return Arc{pos &^ (math.MaxUint64 >> bits), bits} }

// First returns the arc's first position.
func (a Arc) First() uint64 { return a.Prefix }

// Last returns the arc's last position.
func (a Arc) Last() uint64 { return a.Prefix | math.MaxUint64>>a.Bits }

// Contains reports whether a position lies in the arc.
func (a Arc) Contains(pos uint64) bool { return a.First() <= pos && pos <= a.Last() }

// Overlaps reports whether one of the arcs lies in the other.
func (a Arc) Overlaps(b Arc) bool { return a.Contains(b.Prefix) || b.Contains(a.Prefix) }

// Halves returns the two arcs that a splits into.
func (a Arc) Halves() [2]Arc {
	return [2]Arc{{a.Prefix, a.Bits + 1}, {a.Prefix | 1<<(63-a.Bits), a.Bits + 1}}
}

// Midpoint returns the GUID that the arc's replicas gather around.
func (a Arc) Midpoint() guid.ID { return guid.ID{Hi: a.Halves()[1].Prefix} }

// Compare orders arcs by their first position, the wider first.
func (a Arc) Compare(b Arc) int {
	return cmp.Or(cmp.Compare(a.Prefix, b.Prefix), cmp.Compare(a.Bits, b.Bits))
}

// String returns the prefix in hex and its length in bits, as in "a8/5".
func (a Arc) String() string {
	return fmt.Sprintf("%.*s/%d", max(1, (int(a.Bits)+3)/4), fmt.Sprintf("%016x", a.Prefix), a.Bits)
}

// Code implements codec.Coder.
func (a *Arc) Code(c *codec.Codec) {
	codec.Uint(c, &a.Bits)
	prefix := a.Prefix >> (64 - a.Bits)
	codec.Uint(c, &prefix)
	if c.Reading() {
		c.Require(a.Bits <= MaxBits && prefix>>a.Bits == 0)
		a.Prefix = prefix << (64 - a.Bits)
	}
}

// Field codes the arc as one tagged field.
func (a *Arc) Field(c *codec.Codec, n field.Number) { field.Packed(c, n, func() { a.Code(c) }) }

// Seat is a member's part in its Raft group.
type Seat uint8

// Incoming and Outgoing members vote in one half each of a joint configuration.
const (
	Voter Seat = iota
	Learner
	Incoming
	Outgoing
)

// Member is one replica of an arc.
type Member struct {
	// ID is its Raft ID, which its arc never uses twice.
	ID   uint64
	Peer guid.ID
	// Life is that of the peer's disk when the replica was made.
	Life uint64
	Seat Seat
}

// Fields implements field.Lister.
func (m *Member) Fields(c *codec.Codec) {
	field.Uint(c, 1, &m.ID)
	field.Peer(c, 2, &m.Peer)
	field.Fixed(c, 3, &m.Life)
	field.Uint(c, 4, &m.Seat)
	c.Require(m.ID > 0 && m.ID < math.MaxUint32 && m.Seat <= Outgoing)
}

// Members is the members of an arc, in the order of their IDs.
type Members []Member

// Field codes the members as one repeated field.
func (ms *Members) Field(c *codec.Codec, n field.Number) {
	field.Repeated(c, n, (*[]Member)(ms), MaxMembers)
	for i := 1; i < len(*ms); i++ {
		c.Require((*ms)[i-1].ID < (*ms)[i].ID)
	}
}

// Get finds a member by its ID.
func (ms Members) Get(id uint64) (Member, bool) {
	for _, m := range ms {
		if m.ID == id {
			return m, true
		}
	}
	return Member{}, false
}

// Joint reports that the voters are changing, so that both halves need a majority.
func (ms Members) Joint() bool {
	return slices.ContainsFunc(ms, func(m Member) bool { return m.Seat == Incoming || m.Seat == Outgoing })
}

// Viable reports that a majority is possible at all.
func (ms Members) Viable() bool { return ms.Majority(func(Member) bool { return true }) }

// Majority reports whether the members that count make a majority, in both
// halves if the configuration is joint.
func (ms Members) Majority(counts func(Member) bool) bool {
	var before, after int
	for _, m := range ms {
		vote := -1
		if m.Seat != Learner && counts(m) {
			vote = 1
		}
		if m.Seat == Voter || m.Seat == Outgoing {
			before += vote
		}
		if m.Seat == Voter || m.Seat == Incoming {
			after += vote
		}
	}
	return before > 0 && after > 0
}

// Point names one entry of a Raft log.
type Point struct{ Index, Term uint64 }

// Code implements codec.Coder.
func (p *Point) Code(c *codec.Codec) {
	codec.Uint(c, &p.Index)
	codec.Uint(c, &p.Term)
}

// Field codes the point as one tagged field.
func (p *Point) Field(c *codec.Codec, n field.Number) { field.Packed(c, n, func() { p.Code(c) }) }

// Descriptor says who holds an arc. Only committed ones exist, and none changes.
type Descriptor struct {
	Arc Arc
	// Generation grows when an arc is recovered, and outranks every epoch.
	Generation uint32
	// Epoch is the log entry that made this descriptor. The halves of an arc
	// carry on its log's indexes, so epochs grow through splits too.
	Epoch   Point
	Members Members
	// NextID is the ID of the next new member.
	NextID uint64
	// Splits holds the entries that split the arc's ancestors, its parent's last.
	// They prove to a replica of an ancestor that its own split is committed.
	Splits []Point
}

// Newer reports whether d supersedes e where they overlap.
func (d *Descriptor) Newer(e *Descriptor) bool {
	return d.Generation > e.Generation || d.Generation == e.Generation && d.Epoch.Index > e.Epoch.Index
}

// Peers returns the peers whose replicas vote.
func (d *Descriptor) Peers() []guid.ID { return d.Members.Peers() }

// Peers returns the peers of the members that vote.
func (ms Members) Peers() []guid.ID {
	var peers []guid.ID
	for _, m := range ms {
		if m.Seat != Learner && !slices.Contains(peers, m.Peer) {
			peers = append(peers, m.Peer)
		}
	}
	return peers
}

// Fields implements field.Lister.
func (d *Descriptor) Fields(c *codec.Codec) {
	d.Arc.Field(c, 1)
	field.Uint(c, 2, &d.Generation)
	d.Epoch.Field(c, 3)
	d.Members.Field(c, 4)
	field.Uint(c, 5, &d.NextID)
	field.Packed(c, 6, func() { codec.List(c, &d.Splits, MaxBits) })
	c.Require(d.Members.Viable())
}
