package scribe

import (
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/pubsub"
)

const (
	// publishWait is how long a message waits for its root.
	publishWait = 10 * time.Second
	// resendAfter is longer than the tick for which a root may hold a receipt back.
	resendAfter = 2 * tickEvery
	// allOutboxesSize bounds the messages that wait for their roots.
	allOutboxesSize = 64 << 20
)

var (
	errBusy     = fmt.Errorf("%w: too many messages are waiting at this peer; publish fewer at once", kv.ErrUnavailable)
	errNoRoot   = fmt.Errorf("%w: the channel's root cannot be reached; see `peer status --ring`", kv.ErrUnavailable)
	errNoAnswer = fmt.Errorf("%w: the channel's root did not answer, and may have passed the message on", kv.ErrUnknown)
)

// outbox holds what this peer has published on one channel, until the root has it.
// One batch is on its way at a time, which keeps the order.
type outbox struct {
	*Scribe
	key guid.ID
	// root is zero while it is unknown.
	root    guid.ID
	finding bool

	queue []outgoing
	// sending counts the first messages of the queue, which are on their way.
	sending int
	sentAt  time.Duration
}

type outgoing struct {
	Message
	queued time.Duration
	sent   bool
	done   func(error)
}

// Publish sends data, which must not change, in the name of a publisher: this peer,
// or a guest of it. It calls done once, perhaps at once. done must not call the Scribe.
func (s *Scribe) Publish(key, publisher guid.ID, data []byte, done func(error)) {
	s.PublishMessage(key, Message{Publisher: publisher, Data: data}, done)
}

// PublishMessage is Publish for a message that names its channel. It sets the ID.
func (s *Scribe) PublishMessage(key guid.ID, m Message, done func(error)) {
	o := s.outboxes[key]
	if s.outboxBytes+m.size() > allOutboxesSize || o == nil && len(s.outboxes) >= MaxChannels {
		done(errBusy)
		return
	}
	if o == nil {
		o = &outbox{Scribe: s, key: key}
		s.outboxes[key] = o
		s.startTicking()
	}
	s.last.Number++
	m.ID = s.last
	s.outboxBytes += m.size()
	o.queue = append(o.queue, outgoing{Message: m, queued: s.peer.Now(), done: done})
	o.flush()
}

func (o *outbox) flush() {
	if len(o.queue) == 0 || o.sending > 0 {
		return
	}
	if o.root.IsZero() {
		o.findRoot()
		return
	}
	b, size := &batch{}, 0
	for i := range min(len(o.queue), maxBatch) {
		m := &o.queue[i]
		size += m.size()
		if i > 0 && size > pubsub.MaxMessage {
			break
		}
		m.sent = true
		b.messages = append(b.messages, m.Message)
	}
	o.sending = len(b.messages)
	o.sentAt = o.peer.Now()
	o.send(o.root, &packet{kind: publish, key: o.key, epoch: o.last.Source, seq: o.queue[o.sending-1].ID.Number, batch: b})
}

// findRoot gives up on the batch that is on its way, and sends it again afterwards.
func (o *outbox) findRoot() {
	o.root = guid.ID{}
	o.sending = 0
	if o.finding || len(o.queue) == 0 {
		return
	}
	o.finding = true
	o.peer.Route(o.key, []byte{find}, func(r pastry.Receipt, err error) {
		o.finding = false
		if err == nil {
			o.root = r.Peer
			o.flush()
		}
	})
}

// onAnswer takes a root's answer to the batch that ends with the message numbered p.seq.
func (s *Scribe) onAnswer(from guid.ID, p *packet) {
	o := s.outboxes[p.key]
	if o == nil || p.epoch != s.last.Source {
		return
	}
	if p.kind == notRoot {
		if from == o.root {
			// The next tick looks again. At once, it could spin on a root that is full.
			o.root = guid.ID{}
			o.sending = 0
		}
		return
	}
	// A late answer counts too: on a slow link, each comes after the batch was given up.
	for len(o.queue) > 0 && o.queue[0].ID.Number <= p.seq {
		o.finish(nil)
	}
	o.flush()
}

func (o *outbox) finish(err error) {
	m := o.queue[0]
	o.queue[0] = outgoing{}
	o.queue = o.queue[1:]
	o.sending = max(o.sending-1, 0)
	o.outboxBytes -= m.size()
	m.done(err)
}

func (o *outbox) tick() {
	for len(o.queue) > 0 && o.since(o.queue[0].queued) > publishWait {
		if o.queue[0].sent {
			o.finish(errNoAnswer)
		} else {
			o.finish(errNoRoot)
		}
	}
	if o.sending > 0 && o.since(o.sentAt) > resendAfter {
		o.findRoot()
	}
	o.flush()
	// A root stays for longer than this, so one that is remembered is still in office.
	if len(o.queue) == 0 && !o.finding && o.since(o.sentAt) > rootLinger/2 {
		delete(o.outboxes, o.key)
	}
}
