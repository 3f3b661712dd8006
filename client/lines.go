package client

import (
	"bufio"
	"context"
	"iter"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
)

// Lines is Call for a route that answers with a line of JSON for each item.
func Lines[T any](ctx context.Context, c *Client, method, path string, in any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		r, err := jsonRequest(method, path, in)
		if err == nil {
			r.patience = c.patience
			err = lines(ctx, c, r, func(item T) bool { return yield(item, nil) })
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

// lines passes each item to each, until that returns false.
func lines[T any](ctx context.Context, c *Client, r request, each func(T) bool) error {
	buffer := 32 << 10
	if r.endless {
		buffer = 1 << 10
		c.streams.open.Add(1)
		defer c.streams.open.Add(-1)
	}
	if r.header == nil {
		r.header = http.Header{}
	}
	r.header.Set("Accept", rpc.PackedType)
	response, err := c.do(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for body := bufio.NewReaderSize(response.Body, buffer); ; {
		var item T
		err := rpc.ReadItem(body, &item)
		if atEnd(err) {
			return nil
		}
		if err != nil || !each(item) {
			return err
		}
	}
}
