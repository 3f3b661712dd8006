package client

import (
	"context"
	"net/http"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/ring"
)

// Doctor checks reachability, clocks, disk room, file limits and versions on every member.
func (c *Client) Doctor(ctx context.Context) (ring.Checkup, error) {
	return fetch[ring.Checkup](ctx, c, "/v1/doctor")
}

// Meet has the peer link to the member that listens at an address, a multiaddr
// or HOST:PORT, and returns that member's GUID.
func (c *Client) Meet(ctx context.Context, address string) (guid.ID, error) {
	var met rpc.Met
	err := c.Call(ctx, http.MethodPost, "/v1/meet", rpc.Meet{Address: address}, &met)
	return met.ID, err
}
