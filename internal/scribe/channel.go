package scribe

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/pubsub"
)

const (
	// parentSilence is how long a child waits before it joins anew. That is harmless
	// if the parent lives: the join leads to it again, and nothing is lost.
	parentSilence = 3*tickEvery + tickEvery/2
	// rootLinger is how long a root without subscribers outlasts its last message.
	rootLinger = time.Minute
)

// channel is one peer's place in one tree.
type channel struct {
	*Scribe
	key guid.ID

	// epoch is zero until the way to a root is known.
	epoch uint64
	log   log
	seen  feed.Seen

	subscribers []*subscriber
	children    []*child

	// parent is zero at the root, and while a join is under way.
	parent  guid.ID
	heard   time.Duration
	joining bool
	// unacked is the bytes that have come since the last ack.
	unacked int
	// asked says that a resend was asked for since the last tick or batch.
	asked bool

	root bool
	used time.Duration
	// took says that this peer, as a root, took messages that no later root knows of.
	took      bool
	reporting bool
	receipts  []receipt
}

type subscriber struct{ tell func(pubsub.Event) }

// Subscribe has tell called with a channel's events, until cancel. tell must not
// call the Scribe, nor change an event's data.
func (s *Scribe) Subscribe(key guid.ID, tell func(pubsub.Event)) (cancel func(), err error) {
	c := s.open(key)
	if c == nil {
		return nil, errTooMany
	}
	sub := &subscriber{tell}
	c.subscribers = append(c.subscribers, sub)
	if c.epoch != 0 {
		tell(pubsub.Event{Kind: pubsub.Subscribed})
	}
	c.attach()
	return func() {
		c.subscribers = slices.DeleteFunc(c.subscribers, func(other *subscriber) bool { return other == sub })
	}, nil
}

func (c *channel) tell(e pubsub.Event) {
	for _, sub := range c.subscribers {
		sub.tell(e)
	}
}

func (c *channel) wanted() bool { return len(c.subscribers)+len(c.children) > 0 }

func (c *channel) closer(peer guid.ID) bool { return c.key.Nearer(peer, c.self) < 0 }

// attach looks for a parent, if the channel needs one.
func (c *channel) attach() {
	if c.root || c.joining || !c.parent.IsZero() || !c.wanted() {
		return
	}
	c.joining = true
	// The parent makes itself known by a push. If none comes, the next tick tries again.
	c.peer.Route(c.key, []byte{join}, func(pastry.Receipt, error) { c.joining = false })
}

func (c *channel) leaveParent() {
	if !c.parent.IsZero() {
		c.send(c.parent, &packet{kind: leave, key: c.key})
		c.parent = guid.ID{}
	}
}

func (c *channel) takesFrom(peer guid.ID) bool {
	return peer == c.parent || c.parent.IsZero() && !c.root && c.closer(peer)
}

func (c *channel) onPush(from guid.ID, p *packet) {
	if p.epoch == 0 {
		return
	}
	c.parent = from
	c.heard = c.peer.Now()
	switch {
	case p.epoch != c.epoch:
		c.restart(p.epoch, p.seq)
	case c.log.next() < p.floor:
		c.restart(p.epoch, p.floor)
	}
	switch {
	case p.seq > c.log.next() && !c.asked:
		c.asked = true
		c.acknowledge(resend)
	case p.batch == nil:
	case p.seq == c.log.next():
		c.asked = false
		c.unacked += p.batch.size()
		c.append(p.batch.messages)
	case p.seq < c.log.next():
		c.unacked += p.batch.size() // The parent's window must open all the same.
	}
	if c.unacked >= window/4 {
		c.acknowledge(ack)
	}
}

func (c *channel) acknowledge(k kind) {
	c.unacked = 0
	c.send(c.parent, &packet{kind: k, key: c.key, epoch: c.epoch, seq: c.log.next()})
}

// restart goes on from a batch that does not follow the last, and says so.
func (c *channel) restart(epoch, seq uint64) {
	if c.epoch == 0 {
		c.tell(pubsub.Event{Kind: pubsub.Subscribed})
	} else {
		c.tell(pubsub.Event{Kind: pubsub.Gap})
	}
	c.epoch = epoch
	c.clearLog()
	c.log.floor = seq
	for _, child := range c.children {
		child.rewind(seq)
		c.beat(child)
	}
}

// append passes the next batch to subscribers and children. No messages make a gap.
func (c *channel) append(messages []Message) {
	if len(messages) == 0 {
		c.tell(pubsub.Event{Kind: pubsub.Gap})
	}
	for i := range messages {
		// A publisher that hears nothing sends again, perhaps to another root.
		if len(c.subscribers) > 0 && c.seen.Add(messages[i].ID) {
			c.tell(messages[i].Event())
		}
	}
	c.logBytes += c.log.add(&batch{messages}, c.peer.Now())
	for _, child := range c.children {
		c.pump(child)
	}
	c.trimLog()
}

// tick with paused says that this peer has not run for a while.
func (c *channel) tick(paused bool) {
	c.asked = false
	c.trimLog()
	c.tickChildren()
	if c.root {
		c.tickRoot(paused)
	} else {
		c.reportTaken()
	}
	if c.since(c.heard) > parentSilence {
		c.parent = guid.ID{}
	}
	if !c.parent.IsZero() {
		c.acknowledge(ack)
	}
	c.attach()
	if c.idle() {
		c.leaveParent()
		c.clearLog()
		delete(c.channels, c.key)
	}
}

func (c *channel) idle() bool {
	if c.root {
		return !c.wanted() && c.since(c.used) > rootLinger
	}
	return !c.wanted() && !c.took && !c.reporting
}
