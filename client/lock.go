package client

import (
	"context"

	"github.com/kringle/kringle/internal/lock"
	"github.com/kringle/kringle/kv"
)

// Lock takes the named lock, waiting through other holders and outages while ctx
// lasts. This process renews the lease until Unlock.
func (c *Client) Lock(ctx context.Context, name string, o kv.LockOptions) (kv.Lock, error) {
	return lock.Take(ctx, c.Lease, name, o)
}
