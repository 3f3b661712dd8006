package cache

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/cache/internal/objects"
	"github.com/kringle/kringle/cache/internal/origin"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
)

const (
	// channelLife is for how long a stream is used again. It is short, because a
	// stream stays on its connection even if a direct one has replaced a relayed one.
	channelLife = 5 * time.Second
	// maxIdleChannels bounds the unused streams to one peer.
	maxIdleChannels = 64
)

// channel is a stream to a member, for one question after another. Opening a
// stream costs more than a small object does.
type channel struct {
	peer    guid.ID
	in      *frameReader
	out     *frameWriter
	expires time.Time
}

// channels holds those that wait for their next question.
type channels struct {
	mu   sync.Mutex
	idle map[guid.ID][]*channel
}

func (cs *channels) take(peer guid.ID) *channel {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	idle := cs.idle[peer]
	if len(idle) == 0 {
		return nil
	}
	ch := idle[len(idle)-1]
	cs.idle[peer] = slices.Delete(idle, len(idle)-1, len(idle))
	return ch
}

func (cs *channels) keep(ch *channel) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	wanted := len(cs.idle[ch.peer]) < maxIdleChannels && time.Now().Before(ch.expires)
	if wanted {
		cs.idle[ch.peer] = append(cs.idle[ch.peer], ch)
	}
	return wanted
}

func (cs *channels) closeExpired() {
	var expired []*channel
	cs.mu.Lock()
	for peer, idle := range cs.idle {
		var rest []*channel
		for _, ch := range idle {
			if time.Now().Before(ch.expires) {
				rest = append(rest, ch)
			} else {
				expired = append(expired, ch)
			}
		}
		cs.idle[peer] = rest
		if rest == nil {
			delete(cs.idle, peer)
		}
	}
	cs.mu.Unlock()
	for _, ch := range expired {
		ch.in.Close()
	}
}

func (c *Cache) openChannel(peer guid.ID, deadline time.Time) (*channel, error) {
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	defer cancel()
	stream, err := c.ring.OpenStream(ctx, peer, protocol)
	if err != nil {
		return nil, lost(err)
	}
	in := newFrameReader(stream, c.patience)
	in.release = context.AfterFunc(c.ctx, in.abort)
	// The write of a question may block on a frozen peer.
	return &channel{peer, in, newFrameWriter(stream, c.patience), time.Now().Add(channelLife)}, nil
}

// call puts a question to a peer, which must show life by the deadline. The
// caller closes the body, even if the reply has none.
func (c *Cache) call(peer guid.ID, q *question, deadline time.Time, onInterim func(int, http.Header)) (*reply, *replyBody, error) {
	if ch := c.channels.take(peer); ch != nil {
		r, body, err := c.callOn(ch, q, deadline, onInterim)
		// The stream may have ended while it was idle, which says nothing about the peer.
		if err == nil || time.Now().After(deadline) {
			return r, body, err
		}
	}
	ch, err := c.openChannel(peer, deadline)
	if err != nil {
		return nil, nil, err
	}
	return c.callOn(ch, q, deadline, onInterim)
}

func (c *Cache) callOn(ch *channel, q *question, deadline time.Time, onInterim func(int, http.Header)) (*reply, *replyBody, error) {
	_ = ch.out.message(q, true) // the read fails too
	for range origin.MaxInterim + 1 {
		var r reply
		if err := ch.in.message(deadline, &r); err != nil {
			ch.in.Close()
			return nil, nil, err
		}
		if r.verdict != interim {
			ch.in.ended = r.verdict != withBody || q.peek
			return &r, &replyBody{channel: ch, home: &c.channels}, nil
		}
		if onInterim != nil {
			onInterim(r.status, r.cookies)
		}
		deadline = time.Now().Add(c.patience)
	}
	ch.in.Close()
	return nil, nil, lost(codec.ErrMalformed)
}

// replyBody is the body of one reply. Once closed it no longer touches the channel,
// which may be another's by then.
type replyBody struct {
	*channel
	home *channels
	over atomic.Bool
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.over.Load() {
		return 0, lost(io.ErrClosedPipe)
	}
	return b.in.Read(p)
}

// whole reads and closes a body of this size.
func (b *replyBody) whole(size int64) ([]byte, error) {
	defer b.Close()
	data := objects.NewBody(size)
	if _, err := io.ReadFull(b, data); err != nil {
		return nil, lost(err)
	}
	if _, err := b.Read(nil); err != io.EOF { //nolint:errorlint // a Reader returns it bare
		return nil, lost(codec.ErrMalformed)
	}
	return data, nil
}

// abort stops the other side, and any read that waits.
func (b *replyBody) abort() {
	if b.over.CompareAndSwap(false, true) {
		b.in.Close()
	}
}

func (b *replyBody) Close() error {
	if b.over.CompareAndSwap(false, true) && (!b.in.ended || !b.home.keep(b.channel)) {
		b.in.Close()
	}
	return nil
}
