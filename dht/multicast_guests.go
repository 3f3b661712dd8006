package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/internal/wait"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

// On both protocols the guest sends one request, and the member answers with notices:
// one for a message that is published, and any number for a subscription.
const (
	publishProtocol   = "kringle/publish"
	subscribeProtocol = "kringle/subscribe"

	maxGuestUploads   = 64
	maxMulticastFrame = pubsub.MaxMessage + maxSubscribeFrame
	maxSubscribeFrame = pubsub.MaxChannel + 1024
	// A member shows a quiet subscriber that it lives, so that a frozen one is left.
	noticeEvery = time.Second
	// memberSilence is how long a guest waits for the next frame to begin.
	memberSilence = 5 * time.Second
	// frameWait bounds a whole frame, and is longer than a member tries to publish.
	frameWait   = 30 * time.Second
	resubscribe = 250 * time.Millisecond
)

type channelRequest struct {
	channel string
	// prefix subscribes to all channels that start with channel.
	prefix bool
	data   []byte
}

func (r *channelRequest) Code(c *codec.Codec) {
	c.String(&r.channel)
	c.Flags(&r.prefix)
	c.Bytes(&r.data)
	c.Require(len(r.channel) <= pubsub.MaxChannel && len(r.data) <= pubsub.MaxMessage)
}

// notice is an event or a failure. An empty one means success, or a sign of life.
type notice struct {
	kind    string
	message scribe.Message
	failure string
	unknown bool
}

func (v *notice) Code(c *codec.Codec) {
	c.String(&v.kind)
	v.message.Code(c)
	c.String(&v.failure)
	c.Flags(&v.unknown)
}

func noticeOf(e pubsub.Event, err error) *notice {
	if err != nil {
		return &notice{failure: err.Error(), unknown: errors.Is(err, kv.ErrUnknown)}
	}
	return &notice{kind: string(e.Kind), message: scribe.Message{Publisher: e.Publisher, ID: e.ID, Channel: e.Channel, Data: e.Data}}
}

func (v *notice) Error() string { return v.failure }

func (v *notice) Unwrap() error {
	if v.unknown {
		return kv.ErrUnknown
	}
	return kv.ErrUnavailable
}

func writeMessage(s Stream, v codec.Coder) error {
	_ = s.SetWriteDeadline(time.Now().Add(frameWait))
	return codec.WriteFrame(s, codec.Append(nil, v))
}

// readMessage waits for a frame to begin for as long as silence.
func readMessage(s Stream, silence time.Duration, limit int, v codec.Coder) error {
	_ = s.SetReadDeadline(time.Now().Add(silence))
	size, err := codec.ReadHeader(s, limit)
	if err != nil {
		return err
	}
	_ = s.SetReadDeadline(time.Now().Add(frameWait))
	body := make([]byte, size)
	if _, err := io.ReadFull(s, body); err != nil {
		return err
	}
	return codec.Decode(body, v)
}

func (n *Node) servePublish(from Caller, s Stream) {
	if n.guestUploads.Acquire(n.ctx, 1) != nil {
		return
	}
	defer n.guestUploads.Release(1)
	var r channelRequest
	if readMessage(s, memberSilence, maxMulticastFrame, &r) != nil {
		_ = s.Reset()
		return
	}
	_ = writeMessage(s, noticeOf(pubsub.Event{}, n.publish(n.ctx, from.ID, pubsub.Publication{Channel: r.channel, Data: r.data})))
}

func (n *Node) serveSubscribe(_ Caller, s Stream) {
	var r channelRequest
	if readMessage(s, memberSilence, maxSubscribeFrame, &r) != nil {
		_ = s.Reset()
		return
	}
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	var writing sync.Mutex
	send := func(v *notice) {
		writing.Lock()
		defer writing.Unlock()
		if writeMessage(s, v) != nil {
			cancel()
		}
	}
	go func() {
		for wait.For(ctx, noticeEvery) {
			send(&notice{})
		}
	}()
	for e, err := range n.subscribe(ctx, r) {
		send(noticeOf(e, err))
	}
}

// askMember sends a request to the member nearest this guest's own GUID, which
// spreads guests evenly. The stream lasts until ctx ends.
func (n *Node) askMember(ctx context.Context, protocol string, r *channelRequest) (Stream, error) {
	member, err := n.Root(ctx, n.id)
	if err != nil {
		return nil, fmt.Errorf("%w: no member answers: %w", kv.ErrUnavailable, err)
	}
	s, err := n.OpenStream(ctx, member, protocol)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = s.Reset() })
		err = writeMessage(s, r)
	}
	if err != nil {
		n.Suspect(member)
		return nil, fmt.Errorf("%w: member %s does not answer; try again: %w", kv.ErrUnavailable, member.Short(), err)
	}
	return s, nil
}

func (n *Node) publishAsGuest(ctx context.Context, p pubsub.Publication) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := n.askMember(ctx, publishProtocol, &channelRequest{channel: p.Channel, data: p.Data})
	if err != nil {
		return err
	}
	var answer notice
	if err := readMessage(s, frameWait, maxMulticastFrame, &answer); err != nil {
		return fmt.Errorf("%w: the member did not answer, and may have passed the message on: %w", kv.ErrUnknown, cmp.Or(ctx.Err(), err))
	}
	if answer.failure != "" {
		return &answer
	}
	return nil
}

func (n *Node) subscribeAsGuest(ctx context.Context, r channelRequest) iter.Seq2[pubsub.Event, error] {
	once := func(yield func(pubsub.Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s, err := n.askMember(ctx, subscribeProtocol, &r)
		for err == nil {
			var v notice
			err = readMessage(s, memberSilence, maxMulticastFrame, &v)
			e := v.message.Event()
			e.Kind = pubsub.Kind(v.kind)
			switch {
			case err != nil:
			case v.failure != "":
				err = &v
			case e.Kind != "" && !yield(e, nil):
				return
			}
		}
		yield(pubsub.Event{}, err)
	}
	return feed.Resume(once, func(err error, established bool) error {
		if refusal, ok := errors.AsType[*notice](err); ok && !established {
			return refusal
		}
		wait.For(ctx, resubscribe)
		return context.Cause(ctx)
	})
}
