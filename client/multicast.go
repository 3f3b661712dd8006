package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

var _ pubsub.Bus = (*Client)(nil)

func channelPath(channel string, size int) (string, error) {
	if err := pubsub.Check(channel, int64(size)); err != nil {
		return "", err
	}
	return keyPath(rpc.ChannelsPath, channel)
}

// Publish sends data to all who are subscribed to a channel. It returns once the
// channel's root has taken the message. After kv.ErrUnknown it may yet be delivered.
func (c *Client) Publish(ctx context.Context, channel string, data []byte) error {
	path, err := channelPath(channel, len(data))
	if err != nil {
		return err
	}
	// The transport may read the body after the caller has its buffer back.
	return c.call(ctx, request{method: http.MethodPost, path: path, data: bytes.Clone(data)}, nil)
}

// Subscribe yields pubsub.Subscribed, and then a channel's messages and gaps. From
// then on it outlasts the peer: it connects again, and reports a gap.
func (c *Client) Subscribe(ctx context.Context, channel string) iter.Seq2[pubsub.Event, error] {
	return func(yield func(pubsub.Event, error) bool) {
		path, err := channelPath(channel, 0)
		if err != nil {
			yield(pubsub.Event{}, err)
			return
		}
		retry := newBackoff()
		once := func(yield func(pubsub.Event, error) bool) {
			more := true
			r := request{method: http.MethodGet, path: path, patience: c.patience, endless: true}
			err := lines(ctx, c, r, func(d rpc.Delivery) bool {
				retry, more = newBackoff(), yield(d.Event(), nil)
				return more
			})
			if more {
				yield(pubsub.Event{}, cmp.Or(err, broken(io.ErrUnexpectedEOF, false)))
			}
		}
		feed.Resume(once, func(err error, established bool) error {
			if !established || !errors.Is(err, kv.ErrUnavailable) {
				return err
			}
			return retry.wait(ctx, c)
		})(yield)
	}
}
