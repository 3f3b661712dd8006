package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// List yields each key that starts with prefix once, in the order of their
// GUIDs. It ends with an error rather than skip keys that it cannot reach.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	return c.entries(ctx, "/v1/keys?prefix="+url.QueryEscape(prefix))
}

func (c *Client) entries(ctx context.Context, path string) iter.Seq2[kv.Entry, error] {
	records := Lines[rpc.Record](ctx, c, http.MethodGet, path, nil)
	return func(yield func(kv.Entry, error) bool) {
		records(func(r rpc.Record, err error) bool { return yield(r.Entry(), err) })
	}
}

// Scan returns one page of List, of about count keys, and the cursor of the next.
// The first cursor and the last are 0.
func (c *Client) Scan(ctx context.Context, prefix string, cursor uint64, count int) ([]kv.Entry, uint64, error) {
	var page rpc.Page
	path := fmt.Sprintf("/v1/scan?prefix=%s&cursor=%d&count=%d", url.QueryEscape(prefix), cursor, count)
	if err := c.Call(ctx, http.MethodGet, path, nil, &page); err != nil {
		return nil, 0, err
	}
	entries := make([]kv.Entry, len(page.Keys))
	for i, r := range page.Keys {
		entries[i] = r.Entry()
	}
	return entries, page.Next, nil
}

// Watch yields a kv.Watching event once it is established, and then each change
// to key or, with prefix, to the keys that start with it. From then on it
// outlasts the peer: it connects again, and reports a kv.Gap.
func (c *Client) Watch(ctx context.Context, key string, prefix bool) iter.Seq2[kv.Event, error] {
	return func(yield func(kv.Event, error) bool) {
		path, err := keyPath("/v1/watch/", key)
		established, more := false, true
		for retry := newBackoff(); err == nil; {
			r := request{method: http.MethodGet, path: fmt.Sprintf("%s?prefix=%t", path, prefix), patience: c.patience}
			err = lines(ctx, c, r, func(change rpc.Change) bool {
				e := change.Event()
				if e.Kind == kv.Watching && established {
					e.Kind = kv.Gap
				}
				established, retry, more = true, newBackoff(), yield(e, nil)
				return more
			})
			if !more {
				return
			}
			if err == nil || established && errors.Is(err, kv.ErrUnavailable) {
				err = retry.wait(ctx, c)
			}
		}
		yield(kv.Event{}, err)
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

// Export writes all keys to w as an export file.
func (c *Client) Export(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return c.export(ctx, w, "/v1/export")
}

func (c *Client) export(ctx context.Context, w io.Writer, path string) (kv.Totals, error) {
	r := request{method: http.MethodGet, path: path, header: http.Header{"Te": {"trailers"}}, patience: 8 * c.patience}
	response, err := c.do(ctx, r)
	if err != nil {
		return kv.Totals{}, err
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return kv.Totals{}, err
	}
	return rpc.ParseOutcome(response.Trailer.Get(rpc.OutcomeTrailer))
}

// Import stores the keys of an export file. The peer reads all of r first, and
// refuses a cut or damaged file with kv.ErrInvalid before it writes anything.
func (c *Client) Import(ctx context.Context, r io.Reader, o kv.ImportOptions) (totals kv.Totals, err error) {
	path := fmt.Sprintf("/v1/import?overwrite=%t", o.Overwrite)
	upload := request{method: http.MethodPost, path: path, body: r, size: kv.UnknownSize, patience: forever}
	err = lines(ctx, c, upload, func(t kv.Totals) bool {
		if totals = t; o.Progress != nil {
			o.Progress(t)
		}
		return true
	})
	return totals, err
}
