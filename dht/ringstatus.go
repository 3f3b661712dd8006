package dht

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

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
	g.Go(func() (err error) {
		copies, err = n.copies(ctx)
		if errors.Is(err, errSurveyCut) {
			copies, err = nil, nil
		}
		return err
	})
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
	if copies == nil {
		r.Tolerance.Summary = "an unknown number of peers, since part of it is missing here"
		return r, nil
	}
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

var errSurveyCut = fmt.Errorf("%w: whole stretches of the ring are missing from the answers, which hold 48 MiB at a member and 3 MiB at a guest; try again on a member", kv.ErrUnavailable)

// cutShort reports whether answers were so many that some may have been dropped, and an
// arc there seems to have no copy at all. Such an arc must never pass for lost.
func cutShort(replies []Reply, unreached []string, copies map[guid.ID][]wire.Copy) bool {
	const many = 1 << 20
	size := 0
	for _, r := range replies {
		size += len(r.Data)
	}
	if size < many || len(unreached) == 0 {
		return false
	}
	return slices.ContainsFunc(arc.Survey(copies), func(o arc.Outage) bool {
		holds := func(prefix string) bool { return strings.HasPrefix(o.Arc.Midpoint().String(), prefix) }
		return len(o.Missing) == 0 && slices.ContainsFunc(unreached, holds)
	})
}

// copies returns the replicas of each member that answers.
func (n *Node) copies(ctx context.Context) (map[guid.ID][]wire.Copy, error) {
	replies, unreached, err := n.Ask(ctx, copiesTopic, nil)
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
	if err == nil && cutShort(replies, unreached, copies) {
		return nil, errSurveyCut
	}
	return copies, err
}
