package tokens

import (
	"context"
	"fmt"
	"iter"

	"github.com/kringle/kringle/internal/feed"
	"github.com/kringle/kringle/kv"
)

var errAllKeys = fmt.Errorf("%w: the prefix is empty, so every key would go; give one, or ask for all keys", kv.ErrInvalid)

// Range implements kv.Ranger.
func (g *Grant) Range(ctx context.Context, r kv.Range) iter.Seq2[kv.Item, error] {
	prefix := g.token.Prefix
	// After also keeps the key that is only the prefix from counting towards the limit.
	r.Prefix, r.From, r.After = prefix+r.Prefix, prefix+r.From, prefix+r.After
	if r.Before != "" {
		r.Before = prefix + r.Before
	}
	return filter(g, g.peer.Range(ctx, r), func(i *kv.Item) bool { return g.strip(&i.Key) })
}

// RemovePrefix implements kv.Ranger.
func (g *Grant) RemovePrefix(ctx context.Context, prefix string, o kv.RemoveOptions) (kv.Removal, error) {
	if err := g.mayWrite(); err != nil {
		return kv.Removal{}, err
	}
	if prefix == "" && !o.All {
		return kv.Removal{}, errAllKeys
	}
	// The key that is only the token's prefix is not the token's.
	o.Below = o.Below || prefix == ""
	removal, err := g.peer.RemovePrefix(ctx, g.token.Prefix+prefix, o)
	return removal, g.explain(err)
}

// Watch implements kv.Store.
func (g *Grant) Watch(ctx context.Context, key string, prefix bool) iter.Seq2[kv.Event, error] {
	return g.WatchWith(ctx, key, kv.WatchOptions{Prefix: prefix})
}

// WatchWith implements kv.Database.
func (g *Grant) WatchWith(ctx context.Context, key string, o kv.WatchOptions) iter.Seq2[kv.Event, error] {
	if key == "" && !o.Prefix {
		return feed.Refuse[kv.Event](errNoName)
	}
	return filter(g, g.peer.WatchWith(ctx, g.token.Prefix+key, o), func(e *kv.Event) bool {
		return e.Key == "" || g.strip(&e.Key)
	})
}
