package dht

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sync/semaphore"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/scribe"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/pubsub"
)

const (
	maxSubscriptions = 4096
	// allMailboxes bounds what waits for all slow subscribers together.
	allMailboxes = 256 << 20
)

var (
	_ pubsub.Bus = (*Node)(nil)

	errSubscriptions = fmt.Errorf("%w: this peer serves %d subscriptions, which is the most; ask another peer", kv.ErrUnavailable, maxSubscriptions)
)

// multicast is a member's part in the ring's channels. A guest is in no tree, so that
// it can vanish at no cost: it goes through a member.
type multicast struct {
	// scribe belongs to the loop.
	scribe                   *scribe.Scribe
	subscriptions, mailboxes *semaphore.Weighted
	// guestUploads bounds the messages that are being read from guests.
	guestUploads *semaphore.Weighted
	prefixes     *prefixes
}

func (n *Node) startMulticast() {
	if n.Role() != Member {
		return
	}
	n.multicast = multicast{
		subscriptions: semaphore.NewWeighted(maxSubscriptions),
		mailboxes:     semaphore.NewWeighted(allMailboxes),
		guestUploads:  semaphore.NewWeighted(maxGuestUploads),
		prefixes:      newPrefixes(),
	}
	n.Register(scribe.Name, func(p pastry.Peer) pastry.Application {
		n.scribe = scribe.New(p)
		return n.scribe
	})
	n.HandleAsk(prefixTopic, Member, n.answerPrefixes)
	n.HandleStream(publishProtocol, Guest, n.servePublish)
	n.HandleStream(subscribeProtocol, ReadOnly, n.serveSubscribe)
}

// Publish sends data to all who are subscribed to a channel. It returns once the
// channel's root has taken the message. After kv.ErrUnknown it may yet be delivered.
func (n *Node) Publish(ctx context.Context, channel string, data []byte) error {
	return n.PublishAll(ctx, []pubsub.Publication{{Channel: channel, Data: data}})
}

// PublishAll is Publish for several messages, which share round trips and keep their order
// on each channel. If only some are sent, the error is kv.ErrUnknown.
func (n *Node) PublishAll(ctx context.Context, all []pubsub.Publication) error {
	copies := make([]pubsub.Publication, len(all))
	for i, p := range all {
		if err := pubsub.Check(p.Channel, int64(len(p.Data))); err != nil {
			return err
		}
		copies[i] = pubsub.Publication{Channel: p.Channel, Data: bytes.Clone(p.Data)}
	}
	switch {
	case !n.Role().Includes(Guest):
		return n.notAllowed()
	case n.Role() == Member && len(all) > 0:
		return n.publish(ctx, n.id, copies...)
	}
	for i, p := range copies {
		if err := n.publishAsGuest(ctx, p); err != nil {
			return partly(i > 0, err)
		}
	}
	return nil
}

func partly(someSent bool, err error) error {
	if err == nil || !someSent || errors.Is(err, kv.ErrUnknown) {
		return err
	}
	return fmt.Errorf("%w: only some subscribers may get it: %s", kv.ErrUnknown, err.Error())
}

func (n *Node) publish(ctx context.Context, publisher guid.ID, all ...pubsub.Publication) error {
	n.prefixes.learned.Do(n.learnPrefixes)
	if err := cmp.Or(ctx.Err(), n.stopped()); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	var trees []guid.ID
	var messages []scribe.Message
	for _, p := range all {
		trees = append(trees, scribe.Key(p.Channel))
		messages = append(messages, scribe.Message{Publisher: publisher, Data: p.Data})
		for _, prefix := range n.prefixes.of(p.Channel) {
			trees = append(trees, scribe.PrefixKey(prefix))
			messages = append(messages, scribe.Message{Publisher: publisher, Channel: p.Channel, Data: p.Data})
		}
	}
	refusal, err := await(ctx, n, func(done func(error)) {
		var first error
		left, someSent := len(messages), false
		ended := func(err error) {
			left--
			first = cmp.Or(first, err)
			someSent = someSent || err == nil || errors.Is(err, kv.ErrUnknown)
			if left == 0 {
				done(partly(someSent, first))
			}
		}
		for i, m := range messages {
			n.scribe.PublishMessage(trees[i], m, ended)
		}
	})
	if err != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnknown, err)
	}
	return refusal
}

func (n *Node) stopped() error {
	if n.ctx.Err() != nil {
		return ErrClosed
	}
	return nil
}

// Subscribe yields pubsub.Subscribed, and then a channel's messages and gaps, until
// ctx ends or the peer stops. A reader that falls 16 MiB behind gets a gap.
func (n *Node) Subscribe(ctx context.Context, channel string) iter.Seq2[pubsub.Event, error] {
	return n.listen(ctx, channelRequest{channel: channel})
}

// SubscribePrefix is Subscribe for all channels whose names start with prefix, which may
// be empty. Its messages name their channel. Every member is told of the prefix.
func (n *Node) SubscribePrefix(ctx context.Context, prefix string) iter.Seq2[pubsub.Event, error] {
	return n.listen(ctx, channelRequest{channel: prefix, prefix: true})
}

func (n *Node) listen(ctx context.Context, r channelRequest) iter.Seq2[pubsub.Event, error] {
	return func(yield func(pubsub.Event, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(n.ctx, func() { cancel(ErrClosed) })()
		err := pubsub.Check(r.channel, 0)
		if r.prefix && r.channel == "" {
			err = nil
		}
		switch {
		case err != nil:
			yield(pubsub.Event{}, err)
		case n.Role() == Member:
			n.subscribe(ctx, r)(func(e pubsub.Event, err error) bool {
				e.Data = bytes.Clone(e.Data) // Other subscribers and the tree share it.
				return yield(e, err)
			})
		case n.Role().Includes(ReadOnly):
			n.subscribeAsGuest(ctx, r)(yield)
		default:
			yield(pubsub.Event{}, n.notAllowed())
		}
	}
}

func (n *Node) subscribe(ctx context.Context, r channelRequest) iter.Seq2[pubsub.Event, error] {
	if r.prefix {
		return n.subscribePrefix(ctx, r.channel)
	}
	return n.joinTree(ctx, scribe.Key(r.channel))
}

func (n *Node) joinTree(ctx context.Context, key guid.ID) iter.Seq2[pubsub.Event, error] {
	return func(yield func(pubsub.Event, error) bool) {
		if !n.subscriptions.TryAcquire(1) {
			yield(pubsub.Event{}, errSubscriptions)
			return
		}
		defer n.subscriptions.Release(1)
		box := feed.NewMailbox(n.mailboxes)
		defer box.Close()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)

		unsubscribe := func() {}
		n.post(func() {
			if cancel, err := n.scribe.Subscribe(key, box.Put); err != nil {
				fail(err)
			} else {
				unsubscribe = cancel
			}
		})
		defer n.post(func() { unsubscribe() })
		for {
			e, err := box.Take(ctx)
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}
