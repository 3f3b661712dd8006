package client

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// Watch yields a kv.Watching event once it is established, and then each change
// to key or, with prefix, to the keys that start with it.
func (c *Client) Watch(ctx context.Context, key string, prefix bool) iter.Seq2[kv.Event, error] {
	return c.WatchWith(ctx, key, kv.WatchOptions{Prefix: prefix})
}

// WatchWith is Watch with options. Once it has yielded an event it outlasts its peer: it
// connects again, there or to another endpoint, and resumes after the last event.
func (c *Client) WatchWith(ctx context.Context, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	path, err := keyPath("/v1/watch/", key)
	if err != nil {
		return feed.Refuse[kv.Event](err)
	}
	return func(yield func(kv.Event, error) bool) {
		w := &watch{path: path, options: o, yield: yield}
		if err := follow(ctx, c, w.next, w.take); err != nil {
			yield(kv.Event{}, err)
		}
	}
}

// watch joins the connections of one watch. The options' Since follows the events.
type watch struct {
	path        string
	options     kv.WatchOptions
	yield       func(kv.Event, error) bool
	established bool
}

func (w *watch) next(failure error) (path string, mended bool) {
	// A peer of the first release knows no tokens. Any other sends progress unasked.
	if w.established && w.options.Since != "" && errors.Is(failure, kv.ErrInvalid) {
		w.options.Since, mended = "", true
	}
	q := url.Values{}
	setFlag(q, "prefix", w.options.Prefix)
	setFlag(q, "initial", w.options.Initial)
	setText(q, "since", w.options.Since)
	return w.path + "?" + q.Encode(), mended
}

func (w *watch) take(change rpc.Change, first bool) bool {
	e := change.Event()
	again, resumed := first && w.established, w.options.Since != ""
	w.established, w.options.Since = true, e.Token
	if again && !resumed {
		if !w.options.Initial {
			return w.yield(kv.Event{Kind: kv.Gap, Token: e.Token}, nil)
		}
		return w.yield(kv.Event{Kind: kv.Gap}, nil) && w.yield(e, nil)
	}
	if again && e.Kind == kv.Watching || e.Kind == kv.Progress && !w.options.Progress {
		return true
	}
	return w.yield(e, nil)
}

// follow passes the items of an endless stream to take, until that returns false. Once an item
// has come, it connects again whenever the peer is lost. next gives the path for each
// connection, and whether that mends the failure of the one before.
func follow[T any](ctx context.Context, c *Client, next func(failure error) (path string, mended bool), take func(item T, first bool) bool) error {
	path, _ := next(nil)
	established, more := false, true
	for retry := newBackoff(); ; {
		first := true
		r := request{method: http.MethodGet, path: path, header: http.Header{rpc.ExtendedHeader: {"true"}}, patience: c.patience, endless: true}
		err := lines(ctx, c, r, func(item T) bool {
			more = take(item, first)
			established, first, retry = true, false, newBackoff()
			return more
		})
		if !more {
			return nil
		}
		var mended bool
		path, mended = next(err)
		if passing := err == nil || mended || established && errors.Is(err, kv.ErrUnavailable); !passing {
			return err
		}
		if err := retry.wait(ctx, c); err != nil {
			return err
		}
	}
}

// backoff is the next pause between attempts.
type backoff time.Duration

func newBackoff() backoff { return backoff(10 * time.Millisecond) }

func (b *backoff) wait(ctx context.Context, c *Client) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return errClosed
	case <-time.After(time.Duration(*b)):
		*b = min(*b*3/2, backoff(500*time.Millisecond))
		return nil
	}
}
