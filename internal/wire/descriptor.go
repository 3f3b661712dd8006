package wire

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

const (
	// MaxBits is the length of the longest prefix that an arc may have.
	MaxBits = 48
	// MaxReplicas is the largest r.
	MaxReplicas = 9
	maxMembers  = MaxReplicas + 1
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

// Code implements codec.Coder.
func (m *Member) Code(c *codec.Codec) {
	codec.Uint(c, &m.ID)
	c.Peer(&m.Peer)
	c.Fixed(&m.Life)
	codec.Uint(c, &m.Seat)
	c.Require(m.ID > 0 && m.ID < math.MaxUint32 && m.Seat <= Outgoing)
}

// Members is the members of an arc, in the order of their IDs.
type Members []Member

// Code implements codec.Coder.
func (ms *Members) Code(c *codec.Codec) {
	codec.List(c, (*[]Member)(ms), maxMembers)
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
func (d *Descriptor) Peers() []guid.ID {
	var peers []guid.ID
	for _, m := range d.Members {
		if m.Seat != Learner && !slices.Contains(peers, m.Peer) {
			peers = append(peers, m.Peer)
		}
	}
	return peers
}

// Code implements codec.Coder.
func (d *Descriptor) Code(c *codec.Codec) {
	d.Arc.Code(c)
	codec.Uint(c, &d.Generation)
	d.Epoch.Code(c)
	d.Members.Code(c)
	codec.Uint(c, &d.NextID)
	codec.List(c, &d.Splits, MaxBits)
	c.Require(d.Members.Majority(func(Member) bool { return true }))
}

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
	// Bytes is an upper estimate of the replica's size.
	Bytes int64
	// Last is the end of its log.
	Last Point
}

// Code implements codec.Coder.
func (r *Copy) Code(c *codec.Codec) {
	r.Descriptor.Code(c)
	codec.Uint(c, &r.ID)
	c.ID(&r.Leader)
	c.Flags(&r.Leading, &r.Retired, &r.Blank)
	codec.Int(c, &r.Bytes)
	r.Last.Code(c)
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
func (r *Revival) Code(c *codec.Codec) {
	r.Arc.Code(c)
	codec.Uint(c, &r.Above)
	c.Flags(&r.Empty)
}
