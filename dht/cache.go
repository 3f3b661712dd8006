package dht

import (
	"cmp"
	"context"

	"github.com/kringle/kringle/guid"
)

// Home is Root for the web cache, which would rather have a guess than no
// answer: if ctx ends during a lookup, it returns the nearest member that this
// peer knows. A guest always looks up, because it hears late of peers that join.
func (n *Node) Home(ctx context.Context, key guid.ID) (guid.ID, error) {
	var sure bool
	home, err := look(context.WithoutCancel(ctx), n, func() (root guid.ID) {
		root, sure = n.core.Overlay.Root(key)
		return root
	})
	if err != nil || sure && n.Role() == Member {
		return home, err
	}
	found, _ := await(ctx, n, func(done func(guid.ID)) {
		n.core.Overlay.Lookup(key, func(root guid.ID, _ bool) { done(root) })
	})
	if home = cmp.Or(found, home); home.IsZero() {
		return home, errNoRoute
	}
	return home, nil
}

// Guess returns the root of a key if this peer's leaf set names it. It asks nobody.
func (n *Node) Guess(key guid.ID) (home guid.ID, known bool) {
	done := make(chan struct{})
	var root guid.ID
	var sure bool
	n.loop.Assist(func() {
		root, sure = n.core.Overlay.Root(key)
		close(done)
	})
	select {
	case <-done:
		return root, sure
	case <-n.loopEnded:
		return guid.ID{}, false
	}
}

// LeafSet returns the members around this peer.
func (n *Node) LeafSet(ctx context.Context) ([]guid.ID, error) {
	return look(ctx, n, func() []guid.ID { return n.core.Overlay.LeafSet() })
}
