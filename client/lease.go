package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/internal/lock"
	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
)

// HoldLease starts a lease of keys, which this process renews until Revoke. Its keys outlive
// a process that dies by at most ttl; 0 is kv.DefaultLease.
func (c *Client) HoldLease(ctx context.Context, ttl time.Duration) (kv.Lease, error) {
	return lock.Hold(ctx, c.Leases(), ttl)
}

// Leases manages the leases of keys. Most programs want HoldLease.
func (c *Client) Leases() kv.Leaser { return leases{c} }

type leases struct{ *Client }

// callNamed is Call for the route of one lock or lease.
func (c *Client) callNamed(ctx context.Context, method, route, name, query string, out any) error {
	path, err := keyPath(route+"/", name)
	if err != nil {
		return err
	}
	return c.Call(ctx, method, path+query, nil, out)
}

func (c leases) GrantLease(ctx context.Context, name string, ttl time.Duration) error {
	return c.callNamed(ctx, http.MethodPut, rpc.LeasesPath, name, "?ttl="+url.QueryEscape(ttl.String()), nil)
}

func (c leases) RenewLease(ctx context.Context, name string) error {
	return c.callNamed(ctx, http.MethodPost, rpc.LeasesPath, name, "", nil)
}

func (c leases) RevokeLease(ctx context.Context, name string) error {
	return c.callNamed(ctx, http.MethodDelete, rpc.LeasesPath, name, "", nil)
}

func (c leases) ReadLease(ctx context.Context, name string) (kv.LeaseState, error) {
	var state rpc.LeaseState
	err := c.callNamed(ctx, http.MethodGet, rpc.LeasesPath, name, "", &state)
	return state.State(), err
}

func (c leases) ListLeases(ctx context.Context, prefix string) iter.Seq2[kv.LeaseState, error] {
	path := rpc.LeasesPath + "?prefix=" + url.QueryEscape(prefix)
	return feed.Convert(Lines[rpc.LeaseState](ctx, c.Client, http.MethodGet, path, nil), rpc.LeaseState.State)
}

func (c leases) LeaseKeys(ctx context.Context, name string) iter.Seq2[string, error] {
	path, err := keyPath(rpc.LeasesPath+"/", name)
	if err != nil {
		return feed.Refuse[string](err)
	}
	records := Lines[rpc.Record](ctx, c.Client, http.MethodGet, path+"?keys=true", nil)
	return feed.Convert(records, func(r rpc.Record) string { return r.Entry().Key })
}
