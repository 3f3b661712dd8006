// Package scribe is multicast as in Scribe (Castro et al., 2002), as an application
// of package pastry.
//
// A channel's name gives a key. Subscribers route a join towards it, and each peer
// on the way adopts the sender and joins in its turn, so the tree is the union of
// their routes. A parent is always closer to the key than its child, so there is no
// cycle. Publishers send to the key's root, which numbers what it takes. By those
// numbers each peer of the tree can tell what it lacks.
package scribe

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
	"github.com/kringle/kringle/pubsub"
)

// Name is the application's name on a ring.
const Name = "kringle/scribe"

const (
	// tickEvery is the time between heartbeats along each edge of a tree.
	tickEvery = time.Second
	// MaxChannels bounds the trees that one peer is part of.
	MaxChannels = 1 << 16
)

var errTooMany = fmt.Errorf("%w: this peer takes part in %d channels, which is the most; try again later", kv.ErrUnavailable, MaxChannels)

// Scribe is one member's part in all channels.
type Scribe struct {
	peer  pastry.Peer
	self  guid.ID
	leafs []guid.ID

	channels map[guid.ID]*channel
	// logBytes is the size of all channels' logs.
	logBytes int

	outboxes map[guid.ID]*outbox
	// outboxBytes is the size of all messages that wait for their roots.
	outboxBytes int
	// last is the ID of the latest message that was published here.
	last pubsub.ID

	ticking  bool
	tickedAt time.Duration
}

// New returns a Scribe that is part of no tree.
func New(peer pastry.Peer) *Scribe {
	return &Scribe{
		peer: peer, self: peer.Self(), leafs: peer.LeafSet(), last: pubsub.ID{Source: peer.Rand().Uint64()},
		channels: map[guid.ID]*channel{}, outboxes: map[guid.ID]*outbox{},
	}
}

// Key returns the key whose root is the root of a channel.
func Key(channel string) guid.ID { return guid.Of([]byte("channel " + channel)) }

// PrefixKey returns the key of the tree for all channels whose names start with prefix.
func PrefixKey(prefix string) guid.ID { return guid.Of([]byte("prefix " + prefix)) }

// Children counts the peers to which this one passes a channel's messages.
func (s *Scribe) Children(key guid.ID) int {
	if c := s.channels[key]; c != nil {
		return len(c.children)
	}
	return 0
}

// open returns this peer's part in a channel, or nil if it can take no more.
func (s *Scribe) open(key guid.ID) *channel {
	c := s.channels[key]
	if c == nil && len(s.channels) < MaxChannels {
		c = &channel{Scribe: s, key: key}
		s.channels[key] = c
		s.startTicking()
	}
	return c
}

// Forward implements pastry.Application. The first peer that a join meets adopts its sender.
func (s *Scribe) Forward(m *pastry.Message, _ guid.ID) bool {
	if m.Origin == s.self || purposeOf(m.Data) != join {
		return true
	}
	c := s.open(m.Key)
	if c == nil {
		return true
	}
	c.adopt(m.Origin)
	c.attach()
	return false
}

// Deliver implements pastry.Application. Only this makes a peer a channel's root.
func (s *Scribe) Deliver(m pastry.Message) {
	c := s.open(m.Key)
	if c == nil {
		return
	}
	c.becomeRoot()
	switch purposeOf(m.Data) {
	case join:
		c.adopt(m.Origin)
	case reportGap:
		c.append(nil)
	}
}

// Receive implements pastry.Application.
func (s *Scribe) Receive(from guid.ID, m proc.Message) {
	var p packet
	if data, _ := m.([]byte); codec.Decode(data, &p) != nil {
		return
	}
	c := s.channels[p.key]
	switch {
	case p.kind == taken || p.kind == notRoot:
		s.onAnswer(from, &p)
	case p.kind == publish && (c == nil || !c.root):
		s.send(from, &packet{kind: notRoot, key: p.key, epoch: p.epoch, seq: p.seq})
	case p.kind == publish:
		c.onPublish(from, &p)
	case p.kind == push && (c == nil || !c.takesFrom(from)):
		s.send(from, &packet{kind: leave, key: p.key})
	case p.kind == push:
		c.onPush(from, &p)
	case c == nil:
	case p.kind == leave:
		c.dropChild(from)
	case p.kind == ack || p.kind == resend:
		c.onAck(from, &p)
	}
}

// LeafSetChanged implements pastry.Application.
func (s *Scribe) LeafSetChanged(members []guid.ID) {
	old := s.leafs
	s.leafs = members
	gone := func(peer guid.ID) bool { return slices.Contains(old, peer) && !slices.Contains(members, peer) }
	grown := slices.ContainsFunc(members, func(peer guid.ID) bool { return !slices.Contains(old, peer) })
	for _, c := range inOrder(s.channels) {
		switch {
		case c.root && slices.ContainsFunc(members, c.closer):
			c.resign()
		case c.root && grown:
			// It may come from across a partition, where the channel had another root.
			c.append(nil)
		case gone(c.parent):
			c.parent = guid.ID{}
			c.attach()
		}
	}
	for _, o := range inOrder(s.outboxes) {
		if gone(o.root) {
			o.findRoot()
		}
	}
}

func (s *Scribe) send(to guid.ID, p *packet) { s.peer.Send(to, codec.Append(nil, p)) }

func (s *Scribe) since(t time.Duration) time.Duration { return s.peer.Now() - t }

func (s *Scribe) startTicking() {
	if !s.ticking {
		s.ticking = true
		s.tickedAt = s.peer.Now()
		s.peer.After(tickEvery, s.tick)
	}
}

func (s *Scribe) tick() {
	paused := s.since(s.tickedAt) > 2*tickEvery
	s.ticking = false
	for _, c := range inOrder(s.channels) {
		c.tick(paused)
	}
	for _, o := range inOrder(s.outboxes) {
		o.tick()
	}
	if len(s.channels)+len(s.outboxes) > 0 {
		s.startTicking()
	}
}

// inOrder keeps runs of the simulator repeatable.
func inOrder[T any](m map[guid.ID]*T) []*T {
	values := make([]*T, 0, len(m))
	for _, key := range slices.SortedFunc(maps.Keys(m), guid.ID.Compare) {
		values = append(values, m[key])
	}
	return values
}
