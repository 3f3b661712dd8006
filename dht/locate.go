package dht

import (
	"context"
	"fmt"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const arcTopic = "kringle/arc"

// Locate traces the route to a key's root, and names the key's replicas.
func (n *Node) Locate(ctx context.Context, key string) (Location, error) {
	l := Location{GUID: guid.Of([]byte(key)), Replicas: []guid.ID{}}
	if key == "" || len(key) > kv.MaxKey {
		return l, fmt.Errorf("%w: a key has 1 to %d bytes, not %d", kv.ErrInvalid, kv.MaxKey, len(key))
	}
	hops, err := await(ctx, n, func(done func([]overlay.Hop)) {
		n.core.Overlay.Trace(l.GUID, func(hops []overlay.Hop, _ bool) { done(hops) })
	})
	if err == nil && len(hops) == 0 {
		err = errNoRoute
	}
	if err != nil {
		return l, err
	}
	for _, hop := range hops {
		l.Route, l.Hops = append(l.Route, hop.Peer), append(l.Hops, Hop{Peer: hop.Peer, Rule: hop.Rule.String()})
	}
	// This peer's own descriptor may be old, and the root's is kept up to date.
	root := l.Route[len(l.Route)-1]
	c, ok := n.askArc(ctx, root, l.GUID)
	if !ok {
		return l, ctx.Err()
	}
	if c.ID == 0 {
		// The root holds no replica, so it does not know the leader.
		quick, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if held, ok := n.askArc(quick, c.Descriptor.Peers()[0], l.GUID); ok && !c.Descriptor.Newer(&held.Descriptor) {
			c = held
		}
	}
	l.Arc, l.Replicas, l.Leader = c.Descriptor.Arc.String(), c.Descriptor.Peers(), c.Leader
	return l, nil
}

func (n *Node) askArc(ctx context.Context, peer, key guid.ID) (c wire.Copy, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	request := key.Bytes()
	data, err := n.AskPeer(ctx, peer, arcTopic, request[:])
	return c, err == nil && codec.Decode(data, &c) == nil
}

// describeArc answers with this peer's replica of a key's arc, or else with
// only the arc's descriptor.
func (n *Node) describeArc(ctx context.Context, request []byte) []byte {
	if len(request) != guid.Size {
		return nil
	}
	pos := guid.FromBytes([guid.Size]byte(request)).Hi
	answer, _ := await(ctx, n, func(done func([]byte)) {
		for _, c := range n.core.Arcs.Copies() {
			if c.Descriptor.Arc.Contains(pos) && !c.Retired && !c.Blank {
				done(codec.Append(nil, &c))
				return
			}
		}
		n.core.Arcs.Locate(pos, func(d wire.Descriptor, _ bool) { done(codec.Append(nil, &wire.Copy{Descriptor: d})) })
	})
	return answer
}
