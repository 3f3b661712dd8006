package scribe

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/pubsub"
)

// purpose is the one byte of a routed message.
type purpose = byte

const (
	// find only asks who the root is.
	find purpose = iota
	// join asks for a parent.
	join
	// reportGap says that another peer has acted as the root, and taken messages.
	reportGap
)

func purposeOf(data []byte) purpose {
	if len(data) != 1 {
		return find
	}
	return data[0]
}

type kind uint8

// The kinds of packet.
const (
	// push gives a child the batch numbered seq. Without a batch it is a heartbeat,
	// and seq is the number of the next.
	push kind = iota
	// ack tells a parent that the child has all before seq. resend also asks for
	// those from seq on again.
	ack
	resend
	leave
	// publish offers a batch to the root, with the ID of its last message as epoch and
	// seq. The answer, taken or notRoot, repeats them.
	publish
	taken
	notRoot
)

// packet is a message between two peers.
type packet struct {
	kind kind
	key  guid.ID
	// epoch names a root's time in office. Each epoch numbers its batches anew.
	epoch, seq uint64
	// floor is the first batch that a parent still has.
	floor uint64
	batch *batch
}

func (p *packet) Code(c *codec.Codec) {
	codec.Uint(c, &p.kind)
	c.ID(&p.key)
	c.Fixed(&p.epoch)
	codec.Uint(c, &p.seq)
	codec.Uint(c, &p.floor)
	codec.Optional(c, &p.batch)
}

const (
	// maxBatch bounds the messages of a batch.
	maxBatch = 4096
	// overhead is about what a message or a batch takes beside its data.
	overhead = 64
)

// batch is messages that travel together. A batch without any stands for a gap.
type batch struct{ messages []Message }

func (b *batch) Code(c *codec.Codec) { codec.List(c, &b.messages, maxBatch) }

func (b *batch) size() int {
	size := overhead
	for i := range b.messages {
		size += b.messages[i].size()
	}
	return size
}

// Message is what was published, as it travels.
type Message struct {
	Publisher guid.ID
	ID        pubsub.ID
	// Channel is set only in the copy for a prefix's tree.
	Channel string
	Data    []byte
}

// Code implements codec.Coder.
func (m *Message) Code(c *codec.Codec) {
	c.ID(&m.Publisher)
	c.Fixed(&m.ID.Source)
	codec.Uint(c, &m.ID.Number)
	c.String(&m.Channel)
	c.Bytes(&m.Data)
	c.Require(len(m.Channel) <= pubsub.MaxChannel && len(m.Data) <= pubsub.MaxMessage)
}

// Event returns the message as a subscriber gets it.
func (m *Message) Event() pubsub.Event {
	return pubsub.Event{Kind: pubsub.Message, Publisher: m.Publisher, ID: m.ID, Channel: m.Channel, Data: m.Data}
}

func (m *Message) size() int { return len(m.Channel) + len(m.Data) + overhead }
