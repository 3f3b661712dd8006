package dht

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	arcmachine "github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/overlay"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

// RingStatus describes every member that answers, and the arcs that have no majority.
func (n *Node) RingStatus(ctx context.Context) (RingStatus, error) {
	r := RingStatus{Peers: []Status{}, Unavailable: []Outage{}, Start: []Absent{}}
	var (
		replies []Reply
		copies  map[guid.ID][]wire.Copy
		top     guid.ID
		g       errgroup.Group
	)
	g.Go(func() (err error) { replies, r.Unreached, err = n.Ask(ctx, summaryTopic, nil); return err })
	g.Go(func() (err error) { copies, err = n.copies(ctx); return err })
	g.Go(func() (err error) { top, err = n.Root(ctx, overlay.CoordinatorKey); return err })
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
		if s.ID == top {
			r.Coordinator = overlay.Coordinator(top, s.LeafSet)
		}
	}
	r.Names = n.transport.Names()
	for _, s := range r.Peers {
		r.Names[s.ID] = s.Name
	}
	r.RelayWarning = relayWarning(r.Peers)
	r.Upgrades = upgrades(r.Peers)
	r.Tolerance = toleranceOf(r.Peers, copies)
	for _, o := range arc.Survey(copies) {
		r.Unavailable = append(r.Unavailable, outageOf(o))
		for _, peer := range o.Missing {
			runs := slices.ContainsFunc(r.Peers, func(s Status) bool { return s.ID == peer })
			if !runs && !slices.ContainsFunc(r.Start, func(a Absent) bool { return a.ID == peer }) {
				r.Start = append(r.Start, Absent{ID: peer, Addresses: n.transport.Addresses(peer)})
			}
		}
	}
	return r, nil
}

// features names each level after the first.
var features = map[wire.Level]string{arcmachine.LevelTransactions: "transactions, and add with a TTL"}

// upgrades lists the levels that some of the peers lack.
func upgrades(peers []Status) (waiting []ring.Upgrade) {
	highest := 0
	for _, s := range peers {
		highest = max(highest, s.Level)
	}
	for level := 1; level <= min(highest, math.MaxUint8); level++ {
		u := ring.Upgrade{Level: level, Feature: cmp.Or(features[wire.Level(level)], "of a later release")}
		for _, s := range peers {
			if s.Level < level {
				u.WaitsFor = append(u.WaitsFor, s.ID)
			}
		}
		if len(u.WaitsFor) > 0 {
			waiting = append(waiting, u)
		}
	}
	return waiting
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
