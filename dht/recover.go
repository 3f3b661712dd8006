package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/keys"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/ring"
)

const (
	reviveTopic = "revive"
	revivals    = 16
	revivalWait = 30 * time.Second
	// absentAfter is how long a peer has to show that its replicas are not lost.
	absentAfter = 3 * time.Second
)

// PlanRecovery returns the arcs that have no live majority, and changes nothing.
// Recovering one loses the writes that only its Missing peers have, or all of its
// keys if it has no Holder, and may tear transactions.
func (n *Node) PlanRecovery(ctx context.Context) ([]Outage, error) {
	outages, err := n.outages(ctx)
	return reportOutages(outages, n.traces(ctx, outages)), err
}

func outageOf(o arc.Outage) Outage {
	return Outage{Arc: o.Arc.String(), Missing: append([]guid.ID{}, o.Missing...), Holder: o.Holder, Lost: o.Lost}
}

func (n *Node) outages(ctx context.Context) ([]arc.Outage, error) {
	if n.Role() != ring.Member {
		return nil, fmt.Errorf("%w: only a member can recover arcs; run this on one", kv.ErrDenied)
	}
	// A peer that has yet to find the others would take their arcs for lost.
	if ready, err := look(ctx, n, func() bool { return n.core.Overlay.Ready() }); err != nil || !ready {
		return nil, cmp.Or(err, fmt.Errorf("%w: this peer is still looking for its ring; try again in a few seconds", kv.ErrUnavailable))
	}
	copies, err := n.copies(ctx)
	if err != nil {
		return nil, err
	}
	// A broadcast reaches only the ring as this peer sees it, which lags after a
	// restart or a partition. So no replica counts as lost before it was asked itself.
	for asked := map[guid.ID]bool{}; ctx.Err() == nil; {
		outages := arc.Survey(copies)
		var missing []guid.ID
		for _, o := range outages {
			for _, id := range o.Missing {
				if _, answered := copies[id]; !answered && !asked[id] {
					asked[id], missing = true, append(missing, id)
				}
			}
		}
		if len(missing) == 0 {
			return outages, nil
		}
		n.askForCopies(ctx, missing, copies)
	}
	return nil, fmt.Errorf("%w: %w", kv.ErrUnavailable, ctx.Err())
}

// askForCopies adds the replicas of those peers that answer.
func (n *Node) askForCopies(ctx context.Context, peers []guid.ID, copies map[guid.ID][]wire.Copy) {
	ctx, cancel := context.WithTimeout(ctx, absentAfter)
	defer cancel()
	answers := make([][]byte, len(peers))
	var all sync.WaitGroup
	for i, id := range peers {
		all.Go(func() { answers[i], _ = n.AskPeer(ctx, id, copiesTopic, nil) })
	}
	all.Wait()
	for i, id := range peers {
		var list copyList
		if codec.Decode(answers[i], &list) == nil {
			copies[id] = list
		}
	}
}

// Recover revives the arcs of a plan that are still out, each from its best copy
// or empty. Acknowledged writes may be lost. If more would be lost than the plan
// said, it fails and changes nothing. With an error, revived says what was done.
func (n *Node) Recover(ctx context.Context, plan []Outage) (revived []Outage, err error) {
	outages, err := n.outages(ctx)
	if err != nil {
		return nil, err
	}
	if outages, err = agreed(outages, plan); err != nil {
		return nil, err
	}
	before := n.traces(ctx, outages)
	failures, after := make([]error, len(outages)), make([][]keys.Trace, len(outages))
	var all errgroup.Group
	all.SetLimit(revivals)
	for i, o := range outages {
		all.Go(func() error {
			failures[i] = n.revive(ctx, o)
			if failures[i] == nil {
				after[i] = n.keyService.TracesInCopy(ctx, lostArc(o))
			}
			return failures[i]
		})
	}
	err = all.Wait()
	var done []arc.Outage
	for i, o := range outages {
		if failures[i] == nil {
			done = append(done, o)
		}
	}
	revived = reportOutages(done, append(before, slices.Concat(after...)...))
	if err != nil {
		err = fmt.Errorf("%w (%d of %d arcs were recovered)", err, len(revived), len(outages))
	}
	return revived, err
}

// agreed returns the outages that plan names, if none has grown worse.
func agreed(outages []arc.Outage, plan []Outage) (named []arc.Outage, err error) {
	planned := map[string]Outage{}
	for _, p := range plan {
		planned[p.Arc] = p
	}
	for _, o := range outages {
		p, ok := planned[o.Arc.String()]
		if !ok {
			continue
		}
		newlyMissing := func(id guid.ID) bool { return !slices.Contains(p.Missing, id) }
		if !p.Holder.IsZero() && (o.Holder.IsZero() || slices.ContainsFunc(o.Missing, newlyMissing)) {
			return nil, fmt.Errorf("%w: arc %s has lost another replica since the plan was made; run the recovery again", kv.ErrCondition, p.Arc)
		}
		named = append(named, o)
	}
	return named, nil
}

func (n *Node) revive(ctx context.Context, o arc.Outage) error {
	ctx, cancel := context.WithTimeout(ctx, revivalWait)
	defer cancel()
	refusal, err := n.AskPeer(ctx, cmp.Or(o.Holder, n.ID()), reviveTopic, codec.Append(nil, &o.Revival))
	switch {
	case err != nil:
		return fmt.Errorf("%w: arc %s: %s; run the recovery again", kv.ErrUnknown, o.Arc, err.Error())
	case len(refusal) > 0:
		return fmt.Errorf("arc %s: %s", o.Arc, refusal)
	}
	return nil
}

// answerRevival returns why an arc was not revived, or nothing.
func (n *Node) answerRevival(ctx context.Context, request []byte) []byte {
	var r wire.Revival
	if err := codec.Decode(request, &r); err != nil {
		return []byte(err.Error())
	}
	refusal, err := await(ctx, n, func(done func(error)) { n.core.Arcs.Revive(r, done) })
	if err = errors.Join(err, refusal); err != nil {
		return []byte(err.Error())
	}
	n.log.Warn("recovered an arc; writes that only its lost replicas had are gone", "arc", r.Arc.String(), "empty", r.Empty)
	return nil
}
