package client

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"

	"github.com/kringle/kringle/internal/rpc"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// PlanRecovery returns the arcs that have no live majority. It changes nothing.
func (c *Client) PlanRecovery(ctx context.Context) ([]ring.Outage, error) {
	var plan rpc.Recovery
	err := c.Call(ctx, http.MethodGet, "/v1/recover", nil, &plan)
	return plan.Arcs, err
}

// Recover revives the arcs of a plan that are still out, each from its best
// copy. Writes that only the missing replicas had are lost.
func (c *Client) Recover(ctx context.Context, plan []ring.Outage) (revived []ring.Outage, err error) {
	plan = slices.Clone(plan)
	for i := range plan {
		plan[i].Torn = nil // The peer looks again, and takes only a short request.
	}
	r, err := jsonRequest(http.MethodPost, "/v1/recover", rpc.Recovery{Arcs: plan})
	if err != nil {
		return nil, err
	}
	var done rpc.Recovery
	r.patience = forever
	err = c.call(ctx, r, &done)
	return done.Arcs, err
}

// Damaged yields the keys whose values have lost a chunk, as large values do when
// an arc is recovered empty. They heal if a peer with the chunk returns.
func (c *Client) Damaged(ctx context.Context) iter.Seq2[kv.Entry, error] {
	return c.entries(ctx, "/v1/damaged")
}

// ExportIntact is Export, but leaves out the damaged keys and counts them as skipped.
func (c *Client) ExportIntact(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return c.ExportWith(ctx, w, kv.ExportOptions{SkipDamaged: true})
}

// ExportWith is Export, with options.
func (c *Client) ExportWith(ctx context.Context, w io.Writer, o kv.ExportOptions) (kv.Totals, error) {
	path := fmt.Sprintf("/v1/export?skip_damaged=%t", o.SkipDamaged)
	if o.KeyByKey {
		path += "&key_by_key=true" // An older peer refuses an option that it does not know.
	}
	return c.export(ctx, w, path)
}

// Stranded returns the size of the chunks whose keys a recovery has lost. They are
// kept for a peer that returns with those keys, until a call with discard removes them.
func (c *Client) Stranded(ctx context.Context, discard bool) (bytes int64, err error) {
	method := http.MethodGet
	if discard {
		method = http.MethodDelete
	}
	for s, err := range Lines[rpc.Stranded](ctx, c, method, "/v1/stranded", nil) {
		return s.Bytes, err
	}
	return 0, fmt.Errorf("%w: the peer's answer was empty", kv.ErrUnavailable)
}
