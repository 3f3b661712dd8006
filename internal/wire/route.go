package wire

import (
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

// MaxHops bounds a route.
const MaxHops = 64

// The messages with these tags carry a payload.
const (
	routeTag  = 32
	spreadTag = 40
)

func init() {
	register[Route](routeTag)
	register[HopAck](33)
	register[Arrived](34)
	register[ReachAsk](35)
	register[Reach](36)
	register[Spread](spreadTag)
	register[SpreadPoll](41)
	register[SpreadEcho](42)
	register[Parcel](63)
}

// codePayload refuses a payload that has a payload, so that no input can make
// decoding recurse without bound.
func codePayload(c *codec.Codec, m *Message) {
	if c.Reading() {
		var tag uint8
		ahead := *c
		codec.Uint(&ahead, &tag)
		c.Require(tag != routeTag && tag != spreadTag)
	}
	Code(c, m)
}

// Purpose says what a key's root is to do with a Route.
type Purpose uint8

// The purposes of a Route.
const (
	RouteDeliver Purpose = iota // hand the payload to the application
	RouteLookup                 // only answer
	RouteTrace                  // answer with the path
	RouteJoin                   // admit the origin
	RouteVisit                  // show the origin, a guest, the leaf set
	RouteRate                   // answer with the need for a peer at the key
	RouteLetter                 // hand the payload, a Letter, to its application at each hop
)

// Route is one hop of a message's way to the root of Key.
type Route struct {
	Key, Origin guid.ID
	Purpose     Purpose
	// Request is the origin's number for the whole way, and Seq the sender's for this hop.
	Request, Seq uint64
	Sent         time.Duration
	// Hops counts the forwards, this one included.
	Hops uint8
	// Path is filled for RouteTrace only.
	Path []Step
	// Payload is there for RouteDeliver and RouteLetter, and may be for RouteRate.
	Payload Message
}

// Code implements codec.Coder.
func (m *Route) Code(c *codec.Codec) {
	c.ID(&m.Key)
	c.Peer(&m.Origin)
	codec.Uint(c, &m.Purpose)
	codec.Uint(c, &m.Request)
	codec.Uint(c, &m.Seq)
	codec.Int(c, &m.Sent)
	codec.Uint(c, &m.Hops)
	codec.List(c, &m.Path, MaxHops+1)
	present := m.Payload != nil
	if c.Flags(&present); present {
		codePayload(c, &m.Payload)
	}
}

// Step is a peer on a path, and the number of the rule that chose it.
type Step struct {
	Peer guid.ID
	Rule uint8
}

// Code implements codec.Coder.
func (s *Step) Code(c *codec.Codec) {
	c.ID(&s.Peer)
	codec.Uint(c, &s.Rule)
}

// HopAck says that the sender has taken a Route over.
type HopAck struct {
	Seq  uint64
	Echo time.Duration
	// Next is where it went from there, if anywhere: a free candidate for the table.
	Next guid.ID
}

// Code implements codec.Coder.
func (m *HopAck) Code(c *codec.Codec) {
	codec.Uint(c, &m.Seq)
	codec.Int(c, &m.Echo)
	c.Peer(&m.Next)
}

// Arrived is the root's answer to the origin of a Route.
type Arrived struct {
	Request uint64
	// Via is the peer before the root, unless that was the origin.
	Via  guid.ID
	Path []Step
	// Need answers RouteRate: how much a joiner at the key would even out the load.
	Need   uint64
	Ending Ending
}

// Ending says what became of a RouteLetter.
type Ending uint8

// The endings.
const (
	Delivered Ending = iota
	Stopped          // by the application, at a peer on the way
	Unclaimed        // the root does not run the application
)

// Code implements codec.Coder.
func (m *Arrived) Code(c *codec.Codec) {
	codec.Uint(c, &m.Request)
	c.Peer(&m.Via)
	codec.List(c, &m.Path, MaxHops+1)
	codec.Uint(c, &m.Need)
	codec.Uint(c, &m.Ending)
}

// ReachAsk asks which keys the receiver is a good next hop for.
type ReachAsk struct{ Sent time.Duration }

// Code implements codec.Coder.
func (m *ReachAsk) Code(c *codec.Codec) { codec.Int(c, &m.Sent) }

// Reach answers ReachAsk with the ends, cut to 64 bits, of the sender's own keys
// and of its leaf set.
type Reach struct {
	Echo                                   time.Duration
	OwnFirst, OwnLast, SpanFirst, SpanLast uint64
}

// Code implements codec.Coder.
func (m *Reach) Code(c *codec.Codec) {
	codec.Int(c, &m.Echo)
	c.Fixed(&m.OwnFirst)
	c.Fixed(&m.OwnLast)
	c.Fixed(&m.SpanFirst)
	c.Fixed(&m.SpanLast)
}

// Branch names the part of a broadcast that covers all peers which share Depth
// digits with the peer in charge of it.
type Branch struct {
	Origin guid.ID
	Number uint64
	Depth  uint8
}

// Code implements codec.Coder.
func (b *Branch) Code(c *codec.Codec) {
	c.Peer(&b.Origin)
	codec.Uint(c, &b.Number)
	codec.Uint(c, &b.Depth)
}

// Spread puts the receiver in charge of a branch of a broadcast.
type Spread struct {
	Branch Branch
	// Budget is how long the receiver may take.
	Budget  time.Duration
	Payload Message
}

// Code implements codec.Coder.
func (m *Spread) Code(c *codec.Codec) {
	m.Branch.Code(c)
	codec.Int(c, &m.Budget)
	present := m.Payload != nil
	if c.Flags(&present); present {
		codePayload(c, &m.Payload)
	}
}

// SpreadPoll asks after a branch whose echo is slow to come.
type SpreadPoll struct{ Branch Branch }

// Code implements codec.Coder.
func (m *SpreadPoll) Code(c *codec.Codec) { m.Branch.Code(c) }

// SpreadEcho reports on a branch. With neither flag, its Spread never came.
type SpreadEcho struct {
	Branch        Branch
	Working, Done bool
	Replies       []SpreadReply
	// Unreached lists prefixes, in hex.
	Unreached []string
}

// Code implements codec.Coder.
func (m *SpreadEcho) Code(c *codec.Codec) {
	const limit = 1 << 18
	m.Branch.Code(c)
	c.Flags(&m.Working, &m.Done)
	codec.List(c, &m.Replies, limit)
	codec.Slice(c, &m.Unreached, limit, (*codec.Codec).String)
}

// SpreadReply is one peer's answer to a broadcast.
type SpreadReply struct {
	Peer guid.ID
	Data []byte
}

// Code implements codec.Coder.
func (r *SpreadReply) Code(c *codec.Codec) {
	c.ID(&r.Peer)
	c.Bytes(&r.Data)
}

// Parcel is a payload of plain bytes, for experiments on the overlay alone.
type Parcel struct{ Data []byte }

// Code implements codec.Coder.
func (m *Parcel) Code(c *codec.Codec) { c.Bytes(&m.Data) }
