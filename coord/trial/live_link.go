package trial

import (
	"slices"
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/proc"
)

const (
	// window is how many frames may be under way to one peer, and backlog how many
	// may wait for all peers together.
	window  = 64
	backlog = 100_000
	// resendAfter is well above a round trip: frames are lost only when a link breaks.
	resendAfter = 200 * time.Millisecond
)

// frame acknowledges all frames up to Ack, and may carry the Seq-th message.
type frame struct {
	Ack, Seq uint64
	Envelope *Envelope
}

func (f *frame) Code(c *codec.Codec) {
	codec.Uint(c, &f.Ack)
	codec.Uint(c, &f.Seq)
	codec.Optional(c, &f.Envelope)
}

// channels are the reliable FIFO channels that the algorithms assume, made by
// go-back-N from an Env that carries bytes and may lose, repeat and reorder them.
type channels struct {
	env     proc.Env
	deliver func(from guid.ID, e *Envelope)
	to      map[guid.ID]*channel
	queued  int
}

type channel struct {
	received, acked uint64
	queue           []*Envelope // not acknowledged; the first has Seq acked+1
	resend          coord.Alarm
}

func newChannels(env proc.Env, peers []guid.ID, deliver func(guid.ID, *Envelope)) *channels {
	c := &channels{env: env, deliver: deliver, to: map[guid.ID]*channel{}}
	for _, id := range peers {
		c.to[id] = &channel{}
	}
	return c
}

// send reports false if too much is waiting already.
func (c *channels) send(to guid.ID, e *Envelope) bool {
	if c.queued >= backlog {
		return false
	}
	if ch := c.to[to]; ch != nil {
		ch.queue = append(ch.queue, e)
		c.queued++
		c.transmit(to, ch, len(ch.queue)-1)
	}
	return true
}

// transmit sends the frames in the window, from the given one on.
func (c *channels) transmit(to guid.ID, ch *channel, first int) {
	for i := first; i < min(window, len(ch.queue)); i++ {
		c.env.Send(to, codec.Append(nil, &frame{ch.received, ch.acked + uint64(i) + 1, ch.queue[i]}))
	}
	if first == 0 {
		c.arm(to, ch)
	}
}

func (c *channels) arm(to guid.ID, ch *channel) {
	if ch.resend.Stop(); len(ch.queue) > 0 {
		ch.resend.Set(c.env, resendAfter, func() { c.transmit(to, ch, 0) })
	}
}

// acknowledge also serves to have a connection dialled before the run needs it.
func (c *channels) acknowledge(to guid.ID) {
	c.env.Send(to, codec.Append(nil, &frame{Ack: c.to[to].received}))
}

// Receive implements proc.Process.
func (c *channels) Receive(from guid.ID, m proc.Message) {
	var f frame
	data, _ := m.([]byte)
	ch := c.to[from]
	if ch == nil || codec.Decode(slices.Clone(data), &f) != nil {
		return
	}
	if f.Ack > ch.acked && f.Ack-ch.acked <= uint64(min(window, len(ch.queue))) {
		n := int(f.Ack - ch.acked)
		ch.acked, ch.queue, c.queued = f.Ack, ch.queue[n:], c.queued-n
		c.transmit(from, ch, window-n)
		c.arm(from, ch)
	}
	if f.Envelope == nil {
		return
	}
	if f.Seq == ch.received+1 {
		ch.received++
		c.deliver(from, f.Envelope)
	}
	c.acknowledge(from)
}

// close gives up on a peer that has gone.
func (c *channels) close(peer guid.ID) {
	if ch := c.to[peer]; ch != nil {
		ch.resend.Stop()
		c.queued -= len(ch.queue)
		delete(c.to, peer)
	}
}
