package client

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// List yields each key that starts with prefix once, sorted by name. It ends with an
// error rather than skip keys that it cannot reach.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	return feed.Convert(c.Range(ctx, kv.Range{Prefix: prefix}), func(i kv.Item) kv.Entry { return i.Entry })
}

// Range is List from any name to any other, with a limit, and with values. If the client
// moves to another endpoint, it goes on there after the last key.
func (c *Client) Range(ctx context.Context, selected kv.Range) iter.Seq2[kv.Item, error] {
	if err := keys.CheckRange(selected); err != nil {
		return feed.Refuse[kv.Item](err)
	}
	return func(yield func(kv.Item, error) bool) {
		rest := selected
		for tries := 1; ; tries++ {
			tenure := c.tenure()
			r := request{method: http.MethodGet, path: "/v1/keys?" + rangeQuery(rest), patience: c.patience}
			err := lines(ctx, c, r, func(record rpc.Record) bool {
				item := record.Item()
				rest.After, tries = item.Key, 1
				if rest.Limit > 0 {
					rest.Limit--
				}
				return yield(item, nil)
			})
			if err == nil || selected.Limit > 0 && rest.Limit == 0 {
				return
			}
			if !c.notDone(err, tries) || !c.movedOn(ctx, tenure) {
				yield(kv.Item{}, err)
				return
			}
		}
	}
}

func rangeQuery(r kv.Range) string {
	q := url.Values{}
	setText(q, "prefix", r.Prefix)
	setText(q, "from", r.From)
	setText(q, "after", r.After)
	setText(q, "before", r.Before)
	setFlag(q, "values", r.Values)
	if r.Limit > 0 {
		q.Set("limit", strconv.Itoa(r.Limit))
	}
	return q.Encode()
}

// setText and setFlag leave out what is not asked for, as an earlier release may not know it.
func setText(q url.Values, name, text string) {
	if text != "" {
		q.Set(name, text)
	}
}

func setFlag(q url.Values, name string, on bool) {
	if on {
		q.Set(name, "true")
	}
}

// RemovePrefix removes the keys that start with prefix: at one moment if they fit in a
// transaction, and otherwise one by one.
func (c *Client) RemovePrefix(ctx context.Context, prefix string, o kv.RemoveOptions) (removal kv.Removal, err error) {
	if len(prefix) > kv.MaxKey {
		return removal, errLongKey
	}
	q := url.Values{"prefix": {prefix}}
	setFlag(q, "all", o.All)
	setFlag(q, "atomic", o.Atomic)
	setFlag(q, "below", o.Below)
	r := request{method: http.MethodDelete, path: "/v1/keys?" + q.Encode(), patience: c.patience}
	err = lines(ctx, c, r, func(outcome kv.Removal) bool {
		removal = outcome
		return true
	})
	return removal, err
}

func (c *Client) entries(ctx context.Context, path string) iter.Seq2[kv.Entry, error] {
	return feed.Convert(Lines[rpc.Record](ctx, c, http.MethodGet, path, nil), rpc.Record.Entry)
}

// Scan returns about count keys that start with prefix, in no useful order, and the cursor
// of the next page. The first cursor and the last are 0.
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
