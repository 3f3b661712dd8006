package dht

import (
	"context"
	"errors"
	"fmt"

	"github.com/kringle/kringle/coord/run"
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/kv"
)

const (
	topicRollCall = "coord/roll-call"
	topicCoord    = "coord"
)

var errNoTrials = fmt.Errorf("%w: this program does not link the algorithms; import the package coord/trial", errors.ErrUnsupported)

// Coordinate runs a coordination algorithm across the ring, one process on each
// member, and reports whether its properties held and what it cost. A peer that
// dies meanwhile counts as a crashed process. Only a member may call it.
// Members take part if their program imports coord/trial, as the peer command does.
func (n *Node) Coordinate(ctx context.Context, spec run.Spec) (*run.Report, error) {
	if n.coord == nil {
		return nil, errNoTrials
	}
	if n.Role() != Member {
		return nil, fmt.Errorf("%w: a guest cannot run algorithms on the ring; ask a member", kv.ErrDenied)
	}
	report, err := n.coord.Run(ctx, spec)
	select {
	case <-n.Done():
		return nil, ErrClosed
	default:
		return report, err
	}
}

// RegisterProgram lets Coordinate run a synchronous algorithm of the caller's own,
// by its name. Every peer in the run must register it. Its methods run on the
// peer's event loop, so they must not block.
func (n *Node) RegisterProgram(p run.Program) error {
	if n.coord == nil {
		return errNoTrials
	}
	return n.coord.Register(p)
}

func (n *Node) startCoord() {
	if run.Attach == nil {
		return
	}
	n.coord = run.Attach(coordPeer{n})
	n.HandleAsk(topicRollCall, Member, func(context.Context, []byte) []byte { return []byte{1} })
	n.HandleAsk(topicCoord, Member, n.coord.Answer)
}

// coordPeer is the node as a run.Peer.
type coordPeer struct{ *Node }

func (p coordPeer) Post(f func()) bool { return p.post(f) }

func (p coordPeer) Members(ctx context.Context) ([]guid.ID, error) {
	replies, _, err := p.Ask(ctx, topicRollCall, nil)
	if err == nil && len(replies) == 0 {
		err = fmt.Errorf("%w: no peer answered; wait until this one is ready", kv.ErrUnavailable)
	}
	var members []guid.ID
	for _, r := range replies {
		members = append(members, r.Peer)
	}
	return members, err
}

func (p coordPeer) Call(ctx context.Context, member guid.ID, request []byte) ([]byte, error) {
	return p.AskPeer(ctx, member, topicCoord, request)
}
