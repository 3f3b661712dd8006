package run

import (
	"context"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/proc"
)

// Peer is what a Host needs of the peer that it runs on.
type Peer interface {
	ID() guid.ID
	// Members lists the ring's live members.
	Members(ctx context.Context) ([]guid.ID, error)
	// Call has the Host on a member, perhaps this one, Answer a request.
	Call(ctx context.Context, member guid.ID, request []byte) ([]byte, error)
	// Run runs a process on the event loop. It exchanges []byte with the processes
	// of the same name on other members.
	Run(name string, start func(proc.Env) proc.Process) (stop func())
	// Post runs f on the event loop, in order, unless the peer has stopped.
	Post(f func()) bool
}

// Host is one peer's side of the runs on a live ring.
type Host interface {
	// Run conducts a run across the ring.
	Run(ctx context.Context, spec Spec) (*Report, error)
	// Register makes a program runnable on this peer, in place of any of that name.
	Register(p Program) error
	// Answer serves a conductor's request.
	Answer(ctx context.Context, request []byte) []byte
}

// Attach makes the Host of a peer. It is nil in a program without package trial.
var Attach func(Peer) Host
