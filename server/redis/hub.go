package redis

import (
	"context"
	"strings"
	"sync"

	"github.com/kringle/kringle/pubsub"
	"github.com/kringle/kringle/ring"
	"github.com/kringle/kringle/server/redis/resp"
)

// hub subscribes once to each of the ring's channels or prefixes that its clients want.
type hub struct {
	ctx  context.Context
	peer Peer

	mu sync.RWMutex
	// channels and prefixes have the ring's names, with a token's prefix.
	channels, prefixes map[string]*feed
}

// feed is one subscription to the ring.
type feed struct {
	name string
	// among is the hub's map that has it.
	among map[string]*feed
	stop  context.CancelFunc
	// ready is closed once it is established, or has failed with err.
	ready chan struct{}
	err   error
	// openers counts those who may yet listen.
	openers   int
	listeners map[listener]struct{}
}

// listener is one subscription of a client, with the name that the client has given.
type listener struct {
	conn *conn
	way  way
	name string
}

func newHub(ctx context.Context, peer Peer) *hub {
	h := &hub{ctx: ctx, peer: peer, channels: map[string]*feed{}, prefixes: map[string]*feed{}}
	peer.HandleAsk(censusTopic, ring.ReadOnly, h.answerCensus)
	return h
}

// open returns a feed, which lasts until the caller is done with it and it has no listener.
func (h *hub) open(name string, prefix bool) *feed {
	among, subscribe := h.channels, h.peer.Subscribe
	if prefix {
		among, subscribe = h.prefixes, h.peer.SubscribePrefix
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	f := among[name]
	if f == nil {
		ctx, stop := context.WithCancel(h.ctx)
		f = &feed{name: name, among: among, stop: stop, ready: make(chan struct{}), listeners: map[listener]struct{}{}}
		among[name] = f
		go func() {
			for e, err := range subscribe(ctx, name) {
				h.onEvent(f, e, err)
			}
		}()
	}
	f.openers++
	return f
}

// onEvent passes over gaps, for which Redis has no word.
func (h *hub) onEvent(f *feed, e pubsub.Event, err error) {
	switch {
	case err != nil:
		h.end(f, err)
	case e.Kind == pubsub.Subscribed:
		close(f.ready)
	case e.Kind == pubsub.Message:
		h.mu.RLock()
		defer h.mu.RUnlock()
		m := &message{size: int64(len(e.Data))}
		for l := range f.listeners {
			l.hear(e, m)
		}
	}
}

func (l listener) matches(channel string) bool {
	name, ours := strings.CutPrefix(channel, l.conn.token.Prefix)
	return ours && name != "" && match(l.name, name)
}

func (l listener) hear(e pubsub.Event, m *message) {
	kind, name := resp.Bulk(bytesOf(l.way.message)), resp.Bulk(bytesOf(l.name))
	switch {
	case l.way != byPattern:
		l.conn.push(resp.Push(kind, name, resp.Bulk(e.Data)), m)
	case l.matches(e.Channel):
		l.conn.push(resp.Push(kind, name, resp.Text(e.Channel[len(l.conn.token.Prefix):]), resp.Bulk(e.Data)), m)
	}
}

// end closes the listeners' connections, which is how they learn that nothing more will come.
func (h *hub) end(f *feed, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f.err = err
	f.remove()
	select {
	case <-f.ready:
	default:
		close(f.ready)
	}
	for l := range f.listeners {
		l.conn.abort()
	}
}

func (f *feed) remove() {
	if f.among[f.name] == f {
		delete(f.among, f.name)
	}
}

// listen adds a listener to a feed that is ready. No message comes before the confirmation.
func (h *hub) listen(f *feed, l listener, confirmation resp.Reply) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.err == nil {
		f.listeners[l] = struct{}{}
		l.conn.push(confirmation, nil)
	}
	return f.err
}

// done undoes one open.
func (h *hub) done(f *feed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f.openers--
	f.stopIfUnused()
}

func (h *hub) leave(f *feed, l listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(f.listeners, l)
	f.stopIfUnused()
}

func (f *feed) stopIfUnused() {
	if f.openers == 0 && len(f.listeners) == 0 {
		f.stop()
		f.remove()
	}
}

// audience counts the listeners at this peer that a message on a channel reaches.
func (h *hub) audience(channel string) (n int64) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if f := h.channels[channel]; f != nil {
		n = int64(len(f.listeners))
	}
	for prefix, f := range h.prefixes {
		if !strings.HasPrefix(channel, prefix) {
			continue
		}
		for l := range f.listeners {
			if l.matches(channel) {
				n++
			}
		}
	}
	return n
}
