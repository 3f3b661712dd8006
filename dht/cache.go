package dht

import (
	"context"

	"github.com/kringle/kringle/guid"
)

// Home is Root for the web cache, which would rather have a guess than no
// answer: if ctx ends first, it returns the nearest member that this peer knows.
// A guest always asks the ring, because it hears late of peers that join.
func (n *Node) Home(ctx context.Context, key guid.ID) (guid.ID, error) {
	guess := make(chan guid.ID, 1)
	home, _ := await(ctx, n, func(done func(guid.ID)) {
		root, sure := n.core.Overlay.Root(key)
		if guess <- root; sure && n.Role() == Member {
			done(root)
		} else {
			n.core.Overlay.Lookup(key, func(root guid.ID, _ bool) { done(root) })
		}
	})
	if home.IsZero() && len(guess) > 0 {
		home = <-guess
	}
	if home.IsZero() {
		return home, errNoRoute
	}
	return home, nil
}

// LeafSet returns the members around this peer.
func (n *Node) LeafSet(ctx context.Context) ([]guid.ID, error) {
	return await(ctx, n, func(done func([]guid.ID)) { done(n.core.Overlay.LeafSet()) })
}
