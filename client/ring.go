package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

func fetch[T any](ctx context.Context, c *Client, path string) (v T, err error) {
	err = c.call(ctx, request{method: http.MethodGet, path: path, patience: c.patience}, &v)
	return v, err
}

// Status describes the peer.
func (c *Client) Status(ctx context.Context) (ring.Status, error) {
	return fetch[ring.Status](ctx, c, "/v1/status")
}

// StatusOf describes any member of the peer's ring.
func (c *Client) StatusOf(ctx context.Context, id guid.ID) (ring.Status, error) {
	return fetch[ring.Status](ctx, c, "/v1/peers/"+id.String())
}

// RingStatus describes every member, and the arcs that are unavailable.
func (c *Client) RingStatus(ctx context.Context) (ring.Overview, error) {
	return fetch[ring.Overview](ctx, c, "/v1/ring")
}

// Locate returns the route to a key's root, and the key's replicas.
func (c *Client) Locate(ctx context.Context, key string) (ring.Location, error) {
	path, err := keyPath("/v1/locate/", key)
	if err != nil {
		return ring.Location{}, err
	}
	return fetch[ring.Location](ctx, c, path)
}

// WaitReady waits until the peer runs and serves requests.
func (c *Client) WaitReady(ctx context.Context) error {
	return c.Await(ctx, func(s ring.Status) bool { return s.Ready })
}

// Await waits until the peer runs and its status satisfies ok.
func (c *Client) Await(ctx context.Context, ok func(ring.Status) bool) error {
	last := fmt.Errorf("%w: the peer has not got that far", kv.ErrUnavailable)
	for retry := newBackoff(); ; {
		s, err := c.Status(ctx)
		switch {
		case err == nil && ok(s):
			return nil
		case err != nil && !errors.Is(err, kv.ErrUnavailable):
			return err
		case err == nil:
			last = fmt.Errorf("%w: the peer runs (ready: %t, settled: %t)", kv.ErrUnavailable, s.Ready, s.Settled)
		case ctx.Err() == nil:
			last = err
		}
		if err := retry.wait(ctx, c); err != nil {
			return fmt.Errorf("%w: %w", last, err)
		}
	}
}

// Events yields what happens to the ring, as the peer sees it, until an error.
// With recent it starts with the events that the peer remembers.
func (c *Client) Events(ctx context.Context, recent bool) iter.Seq2[ring.Event, error] {
	return Lines[ring.Event](ctx, c, http.MethodGet, fmt.Sprintf("/v1/events?recent=%t", recent), nil)
}

// Invite returns a ticket with which a peer can join.
func (c *Client) Invite(ctx context.Context, i ring.Invitation) (string, error) {
	var t rpc.Ticket
	err := c.Call(ctx, http.MethodPost, "/v1/invite", rpc.Invite{Expires: rpc.Duration(i.Expires), Role: i.Role}, &t)
	return t.Ticket, err
}

// Revoke makes a ticket admit nobody more. Those who joined with it stay.
func (c *Client) Revoke(ctx context.Context, ticket string) error {
	return c.Call(ctx, http.MethodPost, "/v1/revoke", rpc.Ticket{Ticket: ticket}, nil)
}

// EvictGuestsOf revokes a ticket, and shuts out the guests that joined with it.
func (c *Client) EvictGuestsOf(ctx context.Context, ticket string) error {
	return c.Call(ctx, http.MethodPost, "/v1/revoke", rpc.Ticket{Ticket: ticket, Guests: true}, nil)
}

// Evict shuts a peer out of the ring for good, and has its replicas replaced.
func (c *Client) Evict(ctx context.Context, id guid.ID) error {
	return c.Call(ctx, http.MethodPost, "/v1/evict", rpc.Evict{ID: id.String()}, nil)
}

// Leave has the peer hand everything over, leave for good and stop.
func (c *Client) Leave(ctx context.Context) error {
	return c.call(ctx, request{method: http.MethodPost, path: "/v1/leave", patience: forever}, nil)
}
