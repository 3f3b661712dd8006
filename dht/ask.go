package dht

import (
	"context"
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	askProtocol = "kringle/ask"
	// answerTimeout is a handler's share of the eight seconds that a broadcast has.
	answerTimeout = 5 * time.Second
	maxRequest    = wire.MaxFrame - 1024
)

// An answer's first byte says whether a handler made the rest.
const (
	answered byte = iota
	unhandled
	denied
)

type topic struct {
	least  Role
	handle func(ctx context.Context, request []byte) []byte
}

// HandleAsk answers Ask and AskPeer on a topic, for peers whose role includes
// least. The handler runs on a goroutine of its own. An answer to Ask is due
// within five seconds. The answers get 3 MiB for each first hex digit of their
// GUIDs, or in all if a guest asks.
func (n *Node) HandleAsk(name string, least Role, h func(ctx context.Context, request []byte) []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.topics[name] = topic{least, h}
}

func (n *Node) topic(name string) (topic, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t, ok := n.topics[name]
	return t, ok
}

func (n *Node) answer(ctx context.Context, role Role, q *wire.Question) []byte {
	t, ok := n.topic(q.Topic)
	switch {
	case !ok:
		return []byte{unhandled}
	case !role.Includes(t.least):
		return []byte{denied}
	}
	return append([]byte{answered}, t.handle(ctx, q.Request)...)
}

// checkQuestion spares a guest the wait for an answer that no member would give.
func (n *Node) checkQuestion(q *wire.Question) error {
	if size := len(q.Topic) + len(q.Request); size > maxRequest {
		return fmt.Errorf("%w: a request has at most %d bytes, not %d", kv.ErrTooLarge, maxRequest, size)
	}
	if t, ok := n.topic(q.Topic); ok && !n.Role().Includes(t.least) {
		return n.notAllowed()
	}
	return nil
}

func (n *Node) notAllowed() error {
	return fmt.Errorf("%w: this peer joined with the role %q; run that on a member", kv.ErrDenied, n.Role())
}

// Ask puts a request to every member that handles the topic, this one too.
// unreached lists the GUID prefixes, in hex, under which one may have been missed.
func (n *Node) Ask(ctx context.Context, topic string, request []byte) (replies []Reply, unreached []string, err error) {
	q := &wire.Question{Topic: topic, Request: request}
	if err := n.checkQuestion(q); err != nil {
		return nil, nil, err
	}
	type outcome struct {
		replies   []overlay.Reply
		unreached []string
	}
	o, err := await(ctx, n, func(done func(outcome)) {
		n.core.Overlay.Broadcast(q, func(r []overlay.Reply, unreached []string) { done(outcome{r, unreached}) })
	})
	for _, r := range o.replies {
		if len(r.Data) > 0 && r.Data[0] == answered {
			replies = append(replies, Reply{Peer: r.Peer, Data: r.Data[1:]})
		}
	}
	return replies, o.unreached, err
}

// onQuestion answers a broadcast. The first member has judged the asker's role.
func (n *Node) onQuestion(_ guid.ID, m wire.Message, done func([]byte)) {
	q, ok := m.(*wire.Question)
	if !ok {
		done(nil)
		return
	}
	n.background(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		data := n.answer(ctx, Member, q)
		n.post(func() { done(data) })
	})
}

// AskPeer puts a request to one member, which may be this one.
func (n *Node) AskPeer(ctx context.Context, peer guid.ID, topic string, request []byte) ([]byte, error) {
	q := &wire.Question{Topic: topic, Request: request}
	if err := n.checkQuestion(q); err != nil {
		return nil, err
	}
	data, err := n.exchange(ctx, peer, q)
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0 || data[0] == unhandled:
		return nil, fmt.Errorf("%w: peer %s does not serve %q", kv.ErrUnavailable, peer.Short(), topic)
	case data[0] == denied:
		return nil, n.notAllowed()
	}
	return data[1:], nil
}

func (n *Node) exchange(ctx context.Context, peer guid.ID, q *wire.Question) (data []byte, err error) {
	if peer == n.id {
		return n.answer(ctx, n.Role(), q), nil
	}
	s, err := n.OpenStream(ctx, peer, askProtocol)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Reset() })()
	if err = codec.WriteFrame(s, codec.Append(nil, q)); err == nil {
		data, err = codec.ReadFrame(s, wire.MaxFrame+1)
	}
	if err != nil {
		_ = s.Reset()
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("%w: peer %s did not answer: %w", kv.ErrUnavailable, peer.Short(), err)
	}
	return data, nil
}

func (n *Node) serveQuestion(from Caller, s Stream) {
	limit := wire.MaxFrame
	if from.Role != Member {
		limit = 64 << 10 // Or a guest's open streams could pin gigabytes.
	}
	_ = s.SetReadDeadline(time.Now().Add(time.Minute))
	var q wire.Question
	if body, err := codec.ReadFrame(s, limit); err != nil || codec.Decode(body, &q) != nil {
		_ = s.Reset()
		return
	}
	_ = s.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	go func() {
		// The asker sends nothing more, so this ends when it gives up.
		_, _ = s.Read(make([]byte, 1))
		cancel()
	}()
	data := n.answer(ctx, from.Role, &q)
	_ = s.SetWriteDeadline(time.Now().Add(time.Minute))
	_ = codec.WriteFrame(s, data)
}
