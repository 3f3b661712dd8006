package dht

import (
	"bytes"
	"cmp"
	"context"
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
}

func (n *Node) startMulticast() {
	if n.Role() != Member {
		return
	}
	n.multicast = multicast{
		subscriptions: semaphore.NewWeighted(maxSubscriptions),
		mailboxes:     semaphore.NewWeighted(allMailboxes),
		guestUploads:  semaphore.NewWeighted(maxGuestUploads),
	}
	n.Register(scribe.Name, func(p pastry.Peer) pastry.Application {
		n.scribe = scribe.New(p)
		return n.scribe
	})
	n.HandleStream(publishProtocol, Guest, n.servePublish)
	n.HandleStream(subscribeProtocol, ReadOnly, n.serveSubscribe)
}

// Publish sends data to all who are subscribed to a channel. It returns once the
// channel's root has taken the message. After kv.ErrUnknown it may yet be delivered.
func (n *Node) Publish(ctx context.Context, channel string, data []byte) error {
	if err := pubsub.Check(channel, int64(len(data))); err != nil {
		return err
	}
	switch n.Role() {
	case Member:
		return n.publish(ctx, scribe.Key(channel), n.id, bytes.Clone(data))
	case Guest:
		return n.publishAsGuest(ctx, scribe.Key(channel), data)
	}
	return n.notAllowed()
}

func (n *Node) publish(ctx context.Context, key, publisher guid.ID, data []byte) error {
	if err := cmp.Or(ctx.Err(), n.stopped()); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	refusal, err := await(ctx, n, func(done func(error)) { n.scribe.Publish(key, publisher, data, done) })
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
	return func(yield func(pubsub.Event, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(n.ctx, func() { cancel(ErrClosed) })()
		err := pubsub.Check(channel, 0)
		switch {
		case err != nil:
			yield(pubsub.Event{}, err)
		case n.Role() == Member:
			n.subscribe(ctx, scribe.Key(channel))(func(e pubsub.Event, err error) bool {
				e.Data = bytes.Clone(e.Data) // Other subscribers and the tree share it.
				return yield(e, err)
			})
		case n.Role().Includes(ReadOnly):
			n.subscribeAsGuest(ctx, scribe.Key(channel))(yield)
		default:
			yield(pubsub.Event{}, n.notAllowed())
		}
	}
}

func (n *Node) subscribe(ctx context.Context, key guid.ID) iter.Seq2[pubsub.Event, error] {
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
