package dht

import (
	"context"
	"fmt"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
)

// HandleStream serves a protocol to peers whose role includes least. Each
// stream has a goroutine of its own, and is closed when h returns.
func (n *Node) HandleStream(protocol string, least Role, h func(Caller, Stream)) {
	n.transport.Handle(protocol, least, h)
}

// OpenStream opens a stream to another member. ctx bounds only the opening,
// which waits for no answer: a refusal shows as the error of a read.
func (n *Node) OpenStream(ctx context.Context, peer guid.ID, protocol string) (Stream, error) {
	return n.transport.Open(ctx, peer, protocol)
}

// Root returns the live member closest to key.
func (n *Node) Root(ctx context.Context, key guid.ID) (guid.ID, error) {
	root, err := await(ctx, n, func(done func(guid.ID)) {
		if root, sure := n.core.Overlay.Root(key); sure {
			done(root)
		} else {
			n.core.Overlay.Lookup(key, func(root guid.ID, _ bool) { done(root) })
		}
	})
	if err == nil && root.IsZero() {
		err = errNoRoute
	}
	return root, err
}

var errNoRoute = fmt.Errorf("%w: no route to the key's root; see `peer status --ring`", kv.ErrUnavailable)

// Suspect says that a peer did not answer, so that it is probed now.
func (n *Node) Suspect(peer guid.ID) { n.post(func() { n.core.Overlay.Suspect(peer) }) }
