package scribe

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

const (
	// window bounds the bytes on their way to one child, so that a slow one neither
	// fills this peer's memory nor crowds other traffic out of its link.
	window = 1 << 20
	// childSilence is longer than parentSilence, so that a child which joins again
	// finds its place.
	childSilence = 8 * tickEvery
)

// child is a peer that gets a channel's messages from this one.
type child struct {
	id    guid.ID
	heard time.Duration
	// next is the batch to send next.
	next uint64
	// inFlight lists the batches that it has not acknowledged, and bytes sums them.
	inFlight []sentBatch
	bytes    int
}

type sentBatch struct {
	seq  uint64
	size int
}

func (ch *child) rewind(seq uint64) {
	ch.next = seq
	ch.inFlight = nil
	ch.bytes = 0
}

func (c *channel) child(id guid.ID) *child {
	if i := slices.IndexFunc(c.children, func(ch *child) bool { return ch.id == id }); i >= 0 {
		return c.children[i]
	}
	return nil
}

func (c *channel) adopt(id guid.ID) {
	if id == c.self {
		return
	}
	ch := c.child(id)
	if ch == nil {
		ch = &child{id: id, next: c.log.next()}
		c.children = append(c.children, ch)
	}
	ch.heard = c.peer.Now()
	c.beat(ch)
}

func (c *channel) dropChild(id guid.ID) {
	c.children = slices.DeleteFunc(c.children, func(ch *child) bool { return ch.id == id })
	c.sendReceipts(false)
}

// beat shows a child that its parent lives, and which batches it should have by now.
func (c *channel) beat(ch *child) {
	if c.epoch != 0 {
		c.push(ch, nil)
	}
}

func (c *channel) push(ch *child, b *batch) {
	c.send(ch.id, &packet{kind: push, key: c.key, epoch: c.epoch, seq: max(ch.next, c.log.floor), floor: c.log.floor, batch: b})
}

// pump sends a child as much as its window takes.
func (c *channel) pump(ch *child) {
	ch.next = max(ch.next, c.log.floor)
	for ; ch.next < c.log.next() && ch.bytes < window; ch.next++ {
		e := c.log.at(ch.next)
		c.push(ch, e.batch)
		ch.inFlight = append(ch.inFlight, sentBatch{ch.next, e.size})
		ch.bytes += e.size
	}
}

func (c *channel) onAck(from guid.ID, p *packet) {
	ch := c.child(from)
	if ch == nil {
		return
	}
	ch.heard = c.peer.Now()
	if p.epoch != c.epoch {
		return
	}
	if p.kind == resend {
		ch.rewind(min(p.seq, c.log.next()))
	}
	for len(ch.inFlight) > 0 && ch.inFlight[0].seq < p.seq {
		ch.bytes -= ch.inFlight[0].size
		ch.inFlight = ch.inFlight[1:]
	}
	c.pump(ch)
	c.sendReceipts(false)
}

func (c *channel) tickChildren() {
	c.children = slices.DeleteFunc(c.children, func(ch *child) bool { return c.since(ch.heard) > childSilence })
	for _, ch := range c.children {
		c.beat(ch)
	}
}
