package client

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// Replication returns the ring's number of copies, and how many arcs have that many.
func (c *Client) Replication(ctx context.Context) (ring.Replication, error) {
	return fetch[ring.Replication](ctx, c, "/v1/replicas")
}

// SetReplicas changes the number of copies of each key, for the whole ring. It returns
// once the change stands. The arcs follow while they serve, as Replication shows.
func (c *Client) SetReplicas(ctx context.Context, r int) error {
	return c.Call(ctx, http.MethodPost, "/v1/replicas", rpc.Replicas{Replicas: r}, nil)
}
