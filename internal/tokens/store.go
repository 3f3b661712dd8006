package tokens

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pubsub"
)

// Do implements kv.Store.
func (g *Grant) Do(ctx context.Context, op kv.Op) (kv.Result, error) {
	r, err := g.do(ctx, op)
	return r, g.explain(err)
}

func (g *Grant) do(ctx context.Context, op kv.Op) (kv.Result, error) {
	op, err := g.confine(op)
	if err != nil {
		return kv.Result{}, err
	}
	if !g.mayLastForever(op) {
		return g.peer.Do(ctx, op)
	}
	if r, err := g.peer.Do(ctx, ifPresent(op)); !errors.Is(err, kv.ErrCondition) {
		return r, err
	}
	return unconditional(g.peer.Do(ctx, g.ifAbsent(op)))
}

// Submit implements kv.Store.
func (g *Grant) Submit(op kv.Op, done func(kv.Result, error)) {
	confined, err := g.confine(op)
	switch {
	case err != nil:
		done(kv.Result{}, err)
	case g.mayLastForever(confined):
		go func() { done(g.Do(context.Background(), op)) }()
	default:
		g.peer.Submit(confined, func(r kv.Result, err error) { done(r, g.explain(err)) })
	}
}

// Write implements kv.Store.
func (g *Grant) Write(ctx context.Context, op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	result, err := g.write(ctx, op, r, size)
	return result, g.explain(err)
}

func (g *Grant) write(ctx context.Context, op kv.Op, r io.Reader, size int64) (kv.Result, error) {
	op.Kind = kv.Put
	op, err := g.confine(op)
	if err != nil {
		return kv.Result{}, err
	}
	if !g.mayLastForever(op) {
		return g.peer.Write(ctx, op, r, size)
	}
	// The value can be read only once, so the key is looked at first.
	_, err = g.peer.Do(ctx, kv.Op{Kind: kv.Stat, Key: op.Key})
	switch {
	case err == nil:
		return unconditional(g.peer.Write(ctx, ifPresent(op), r, size))
	case errors.Is(err, kv.ErrNotFound):
		return unconditional(g.peer.Write(ctx, g.ifAbsent(op), r, size))
	}
	return kv.Result{}, err
}

// Open implements kv.Store.
func (g *Grant) Open(ctx context.Context, op kv.Op) (*kv.Value, error) {
	key, err := g.resolve(op.Key, false)
	if err != nil {
		return nil, err
	}
	v, err := g.peer.Open(ctx, kv.Op{Key: key, Stale: op.Stale})
	return v, g.explain(err)
}

// strip takes the prefix off a key. A key that is only the prefix has no name here.
func (g *Grant) strip(key *string) (visible bool) {
	*key, visible = strings.CutPrefix(*key, g.token.Prefix)
	return visible && *key != ""
}

// filter yields the items that show lets pass, for as long as the token lasts.
func filter[T any](g *Grant, items iter.Seq2[T, error], show func(*T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if ended := g.check(); ended != nil {
				yield(*new(T), ended)
				return
			}
			if (err != nil || show(&item)) && !yield(item, g.explain(err)) {
				return
			}
		}
	}
}

// List implements kv.Store.
func (g *Grant) List(ctx context.Context, prefix string) iter.Seq2[kv.Entry, error] {
	return filter(g, g.peer.List(ctx, g.token.Prefix+prefix), func(e *kv.Entry) bool { return g.strip(&e.Key) })
}

// Scan implements kv.Store.
func (g *Grant) Scan(ctx context.Context, prefix string, cursor uint64, count int) (page []kv.Entry, next uint64, err error) {
	if err := g.check(); err != nil {
		return nil, 0, err
	}
	all, next, err := g.peer.Scan(ctx, g.token.Prefix+prefix, cursor, count)
	for _, e := range all {
		if g.strip(&e.Key) {
			page = append(page, e)
		}
	}
	return page, next, err
}

// Export implements kv.Store, and is refused.
func (g *Grant) Export(context.Context, io.Writer) (kv.Totals, error) {
	return kv.Totals{}, errKeysOnly
}

// Import implements kv.Store, and is refused.
func (g *Grant) Import(context.Context, io.Reader, kv.ImportOptions) (kv.Totals, error) {
	return kv.Totals{}, errKeysOnly
}

// Lease implements kv.Store.
func (g *Grant) Lease(ctx context.Context, op kv.LeaseOp) (_ kv.Version, err error) {
	if op.Name, err = g.resolve(op.Name, true); err != nil {
		return 0, err
	}
	token, err := g.peer.Lease(ctx, op)
	return token, g.explain(err)
}

// Publish implements pubsub.Bus.
func (g *Grant) Publish(ctx context.Context, channel string, data []byte) error {
	channel, err := g.resolve(channel, true)
	if err != nil {
		return err
	}
	return g.peer.Publish(ctx, channel, data)
}

// Subscribe implements pubsub.Bus.
func (g *Grant) Subscribe(ctx context.Context, channel string) iter.Seq2[pubsub.Event, error] {
	channel, err := g.resolve(channel, false)
	if err != nil {
		return feed.Refuse[pubsub.Event](err)
	}
	return filter(g, g.peer.Subscribe(ctx, channel), func(*pubsub.Event) bool { return true })
}
