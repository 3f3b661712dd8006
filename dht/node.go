// Package dht runs a Kringle peer inside a Go program.
//
// Start founds a ring, joins one with a ticket, or resumes the peer in a folder.
// The Node that it returns is a kv.Store, and is safe for concurrent use.
package dht

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/apps"
	"github.com/kringle/kringle/internal/core"
	"github.com/kringle/kringle/internal/loop"
	"github.com/kringle/kringle/internal/p2p"
	"github.com/kringle/kringle/internal/trust"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// Errors that errors.Is tells apart, beside those of package kv.
var (
	// ErrClosed ends calls on a peer that has stopped.
	ErrClosed = fmt.Errorf("%w: the peer has stopped", kv.ErrUnavailable)
	// ErrFolderInUse says that another process runs the peer in that folder.
	ErrFolderInUse = errors.New("folder in use")
	// ErrPortInUse says that a port that Listen names is taken.
	ErrPortInUse = p2p.ErrPortInUse
	// ErrTicket says that a ticket is damaged, expired, revoked or another ring's.
	ErrTicket = trust.ErrTicket
	// ErrEvicted says that the ring has shut this peer out.
	ErrEvicted = p2p.ErrEvicted
	// ErrLeft says that the folder's peer has left for good.
	ErrLeft = p2p.ErrLeft
	// ErrClone says that the folder is a copy of a running peer's.
	ErrClone = p2p.ErrClone
)

// Origin says what Start did.
type Origin string

// The origins of a Node.
const (
	Founded Origin = "founded"
	Joined  Origin = "joined"
	Resumed Origin = "resumed"
)

// Node is a running peer.
type Node struct {
	services

	folder    *folder
	identity  *trust.Identity
	id        guid.ID
	origin    Origin
	started   time.Time
	log       *slog.Logger
	loop      *loop.Loop
	transport *p2p.Transport
	// disk is nil on a guest.
	disk *store.Folder

	life
	calls  calls
	events events
	ready  atomic.Bool
	// firstReady is closed when ready first becomes true.
	firstReady chan struct{}
	// viewChanged asks for the known peers to be saved.
	viewChanged chan struct{}

	// mu guards what services register.
	mu          sync.Mutex
	topics      map[string]topic
	addresses   map[string]string
	figures     map[string]func() float64
	beforeLeave []func(context.Context)

	// The rest belongs to the loop.
	core *core.Peer
	env  *env
	apps *apps.Host
	// wasReady says that firstReady is closed, and bereaved that the leaf set
	// has lost a peer since its last change was reported.
	wasReady, bereaved bool
}

// ID returns the peer's GUID.
func (n *Node) ID() guid.ID { return n.id }

// Ring returns the ID of the peer's ring.
func (n *Node) Ring() guid.ID { return n.identity.Ring.ID() }

// Role returns what the peer may do.
func (n *Node) Role() Role { return n.identity.Role() }

// Dir returns the peer's folder.
func (n *Node) Dir() string { return n.folder.dir }

// Origin returns what Start did.
func (n *Node) Origin() Origin { return n.origin }

// Addresses returns the multiaddrs that other peers dial. A guest has none.
func (n *Node) Addresses() []string { return n.transport.Addresses(n.id) }

// Ready reports whether the peer serves requests.
func (n *Node) Ready() bool { return n.ready.Load() }

// WaitReady returns once the peer has begun to serve requests.
func (n *Node) WaitReady(ctx context.Context) error {
	select {
	case <-n.firstReady:
	case <-n.ctx.Done():
	case <-ctx.Done():
		return fmt.Errorf("%w: the peer is not ready; check that other members run and can be reached: %w", kv.ErrUnavailable, ctx.Err())
	}
	return context.Cause(n.ctx)
}

// post runs f on the event loop. It never blocks, and reports whether f will run.
func (n *Node) post(f func()) bool { return n.loop.Post(f) }

// await runs start on the loop, and waits until it calls done.
func await[T any](ctx context.Context, n *Node, start func(done func(T))) (v T, err error) {
	result := make(chan T, 1)
	if !n.post(func() { start(func(v T) { result <- v }) }) {
		return v, ErrClosed
	}
	select {
	case v = <-result:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	case <-n.loopEnded:
		return v, ErrClosed
	}
}

// look returns what f sees on the loop.
func look[T any](ctx context.Context, n *Node, f func() T) (T, error) {
	return await(ctx, n, func(done func(T)) { done(f()) })
}
