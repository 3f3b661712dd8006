package dht

import (
	"context"
	"fmt"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/pastry"
	"github.com/kringle/kringle/proc"
)

// Run starts a state machine on the peer's event loop, where it must not block.
// Its messages are byte slices, and reach the process of the same name on another
// member. A process of that name that runs already is stopped.
func (n *Node) Run(name string, start func(env proc.Env) proc.Process) (stop func()) {
	return n.run(name, func(p pastry.Peer) proc.Process { return start(p) })
}

// Register is Run for an application that routes messages and takes up-calls. Any
// member may be a key's root, so register it on all. It is never called on a guest.
// Names that start with "kringle/" are the ring's own.
func (n *Node) Register(name string, start func(pastry.Peer) pastry.Application) (stop func()) {
	return n.run(name, func(p pastry.Peer) proc.Process { return start(p) })
}

func (n *Node) run(name string, start func(pastry.Peer) proc.Process) (stop func()) {
	var stopOnLoop func()
	n.post(func() { stopOnLoop = n.apps.Start(name, start) })
	return func() { n.post(func() { stopOnLoop() }) }
}

// Route sends data to the named application at the root of key, and waits until
// that has had it. The application need not run on this peer, which must be a member.
// It fails with pastry.ErrNoApplication if the root lacks it. After kv.ErrUnknown
// the message may have arrived.
func (n *Node) Route(ctx context.Context, name string, key guid.ID, data []byte) (pastry.Receipt, error) {
	if n.Role() != Member {
		return pastry.Receipt{}, n.notAllowed()
	}
	type outcome struct {
		receipt pastry.Receipt
		err     error
	}
	// The caller may have its buffer back before the loop has looked at it.
	data = slices.Clone(data)
	o, err := await(ctx, n, func(done func(outcome)) {
		n.apps.Route(name, key, data, func(r pastry.Receipt, err error) { done(outcome{r, err}) })
	})
	if err != nil {
		return o.receipt, fmt.Errorf("%w: %w", kv.ErrUnknown, err)
	}
	return o.receipt, o.err
}
