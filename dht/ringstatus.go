package dht

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// RingStatus describes every member that answers, and the arcs that have no majority.
func (n *Node) RingStatus(ctx context.Context) (RingStatus, error) {
	r := RingStatus{Peers: []Status{}, Unavailable: []Outage{}, Start: []Absent{}}
	var (
		replies []Reply
		outages []arc.Outage
		top     guid.ID
		g       errgroup.Group
	)
	g.Go(func() (err error) { replies, r.Unreached, err = n.Ask(ctx, summaryTopic, nil); return err })
	g.Go(func() (err error) { outages, err = n.survey(ctx); return err })
	g.Go(func() (err error) {
		top, err = n.Root(ctx, guid.ID{Hi: math.MaxUint64, Lo: math.MaxUint64})
		return err
	})
	if err := g.Wait(); err != nil && !errors.Is(err, errNoRoute) {
		return r, err
	}
	r.Coordinator = top
	for _, reply := range replies {
		var s Status
		if json.Unmarshal(reply.Data, &s) != nil {
			continue
		}
		r.Peers = append(r.Peers, s)
		// The root of the highest GUID is zero's predecessor, or its successor
		// and so the predecessor's neighbour.
		if s.ID == top {
			r.Coordinator = slices.MaxFunc(append(slices.Clip(s.LeafSet), top), guid.ID.Compare)
		}
	}
	for _, o := range outages {
		r.Unavailable = append(r.Unavailable, Outage{Arc: o.Arc.String(), Missing: append([]guid.ID{}, o.Missing...), Holder: o.Holder})
		for _, peer := range o.Missing {
			if !slices.ContainsFunc(r.Start, func(a Absent) bool { return a.ID == peer }) {
				r.Start = append(r.Start, Absent{ID: peer, Addresses: n.transport.Addresses(peer)})
			}
		}
	}
	return r, nil
}

// survey returns the arcs that have no live majority.
func (n *Node) survey(ctx context.Context) ([]arc.Outage, error) {
	copies, err := n.copies(ctx)
	if err != nil {
		return nil, err
	}
	return arc.Survey(copies), nil
}

// copies returns the replicas of each member that answers.
func (n *Node) copies(ctx context.Context) (map[guid.ID][]wire.Copy, error) {
	replies, _, err := n.Ask(ctx, copiesTopic, nil)
	if err == nil && len(replies) == 0 {
		err = fmt.Errorf("%w: no member answers this peer yet; check that one runs and can be reached", kv.ErrUnavailable)
	}
	copies := map[guid.ID][]wire.Copy{}
	for _, r := range replies {
		var list copyList
		if codec.Decode(r.Data, &list) == nil {
			copies[r.Peer] = list
		}
	}
	return copies, err
}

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
	d, err := await(ctx, n, func(done func(wire.Descriptor)) {
		n.core.Arcs.Locate(l.GUID.Hi, func(d wire.Descriptor, _ bool) { done(d) })
	})
	if peers := d.Peers(); len(peers) > 0 {
		l.Arc, l.Replicas = d.Arc.String(), peers
		l.Leader = n.leaderOf(ctx, l.Arc, slices.MinFunc(peers, l.Route[len(l.Route)-1].Nearer))
	}
	return l, err
}

// leaderOf asks a replica who leads its arc. It returns zero sooner than wait.
func (n *Node) leaderOf(ctx context.Context, name string, replica guid.ID) (leader guid.ID) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	s, _ := n.StatusOf(ctx, replica)
	if i := slices.IndexFunc(s.Arcs, func(a ArcStatus) bool { return a.Arc == name }); i >= 0 {
		leader = s.Arcs[i].Leader
	}
	return leader
}
