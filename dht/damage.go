package dht

import (
	"context"
	"io"
	"iter"

	"github.com/kringle/kringle/kv"
)

// Damaged yields the keys whose values have lost a chunk, as large values do when
// an arc is recovered empty. They heal if a peer with the chunk returns.
func (n *Node) Damaged(ctx context.Context) iter.Seq2[kv.Entry, error] {
	return n.keyService.Damaged(ctx)
}

// ExportIntact is Export, but leaves out the damaged keys and counts them as skipped.
func (n *Node) ExportIntact(ctx context.Context, w io.Writer) (kv.Totals, error) {
	return n.ExportWith(ctx, w, kv.ExportOptions{SkipDamaged: true})
}

// ExportWith is Export, with options.
func (n *Node) ExportWith(ctx context.Context, w io.Writer, o kv.ExportOptions) (kv.Totals, error) {
	return n.keyService.ExportWith(ctx, w, o)
}

// Stranded returns the size of the chunks whose keys a recovery has lost. They are
// kept for a peer that returns with those keys, until a call with discard removes them.
func (n *Node) Stranded(ctx context.Context, discard bool) (bytes int64, err error) {
	if n.Role() != Member {
		return 0, n.notAllowed()
	}
	return n.keyService.Stranded(ctx, discard)
}
