package simring

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

// Settle waits for one ring, with every arc on its r right peers.
func (r *Ring) Settle(limit time.Duration) error { return r.await(r.checkSettled, limit) }

// Converge is Settle, and also waits until the replicas of each arc have the same
// records on disk, and nothing is left over.
func (r *Ring) Converge(limit time.Duration) error { return r.await(r.checkConverged, limit) }

func (r *Ring) checkConverged() error {
	if err := r.checkSettled(); err != nil {
		return err
	}
	return r.checkDisks()
}

func (r *Ring) await(check func() error, limit time.Duration) error {
	// The longest step is out of step with the peers' own rounds.
	for end, step := r.Now()+limit, 20*time.Millisecond; ; step = min(2*step, 730*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if r.Now() >= end {
			return fmt.Errorf("after %v: %w\n%s", limit, err, r)
		}
		r.Run(step)
	}
}

func (r *Ring) checkSettled() error {
	peers := r.runningMembers()
	leafSet := min(len(peers)-1, cmp.Or(r.Config.Overlay.LeafSet, 32))
	for _, p := range peers {
		if why := p.Core.Arcs.Unsettled(); why != "" {
			return fmt.Errorf("at peer %s, %s", p.ID.Short(), why)
		}
		if got := len(p.Core.Overlay.LeafSet()); got != leafSet {
			return fmt.Errorf("peer %s has %d peers in its leaf set, not %d", p.ID.Short(), got, leafSet)
		}
	}
	for _, p := range r.Up() {
		// A guest may still list the one member that it knew, after that has left.
		known := func(member *Peer) bool { return slices.Contains(p.Core.Overlay.LeafSet(), member.ID) }
		if p.Guest && !slices.ContainsFunc(peers, known) {
			return errors.New("a guest has not found the ring")
		}
	}
	return r.checkPlacement(peers)
}

func (r *Ring) checkPlacement(peers []*Peer) error {
	holders, leaders := map[wire.Arc][]guid.ID{}, map[wire.Arc]*Peer{}
	for _, p := range peers {
		for _, c := range p.Core.Arcs.Copies() {
			if c.Leading {
				leaders[c.Descriptor.Arc] = p
			}
			if p.wasRolledBack(c) {
				return fmt.Errorf("nobody has noticed that peer %s was rolled back", p.ID.Short())
			}
			holders[c.Descriptor.Arc] = append(holders[c.Descriptor.Arc], p.ID)
		}
	}
	var next uint64
	for _, a := range slices.SortedFunc(maps.Keys(holders), wire.Arc.Compare) {
		if a.First() != next {
			return fmt.Errorf("the arcs have a gap or an overlap at %v", a)
		}
		next = a.Last() + 1
		slices.SortFunc(holders[a], a.Midpoint().Nearer)
		if leaders[a] == nil {
			return fmt.Errorf("arc %v has no leader", a)
		}
		if want := r.rightPeers(a, peers, holders[a], leaders[a]); !slices.Equal(holders[a], want) {
			return fmt.Errorf("arc %v is on %v, not on %v", a, holders[a], want)
		}
	}
	if next != 0 || len(holders) == 0 {
		return fmt.Errorf("no arc holds position %x", next)
	}
	return nil
}

// rightPeers places an arc from the true facts. The r nearest peers always count. One that
// is wanted only for its zone or its room need be found only in the leader's leaf set.
func (r *Ring) rightPeers(a wire.Arc, peers []*Peer, holders []guid.ID, leader *Peer) []guid.ID {
	replicas := cmp.Or(r.Config.Arcs.Replicas, arc.DefaultReplicas)
	ids := make([]guid.ID, len(peers))
	for i, p := range peers {
		ids[i] = p.ID
	}
	inSight := slices.Concat(placement.Nearest(a, replicas, ids), holders, leader.Core.Overlay.LeafSet())
	var candidates []placement.Peer
	for _, p := range peers {
		candidate := placement.Peer{ID: p.ID, Votes: slices.Contains(holders, p.ID), Zone: p.Zone}
		if p.Disk.Full() {
			candidate.Room = placement.NoRoom
		}
		if slices.Contains(inSight, p.ID) {
			candidates = append(candidates, candidate)
		}
	}
	return placement.Choose(a, replicas, candidates)
}

// contents is all that the replicas of an arc must agree on.
type contents struct {
	records string
	bytes   int64
	level   wire.Level
}

func (c contents) String() string {
	return fmt.Sprintf("%.60q with size %d at level %d", c.records, c.bytes, c.level)
}

func (r *Ring) checkDisks() error {
	first := map[wire.Arc]contents{}
	for _, p := range r.runningMembers() {
		copies := p.Core.Arcs.Copies()
		held := make([]strings.Builder, len(copies))
		leftover := p.Disk.views + len(p.Disk.damaged)
		p.Disk.records(func(key string, value []byte) {
			position := binary.BigEndian.Uint64([]byte(key[6:14]))
			switch i := slices.IndexFunc(copies, func(c wire.Copy) bool { return c.Descriptor.Arc.Contains(position) }); {
			case i < 0:
				leftover++
			case wire.Table(key[5]) != wire.Archive || r.Config.Arcs.Limits.ArchiveBytes == 0:
				// Each replica trims its own archive, once that is small enough to fill up.
				held[i].WriteString(key[5:])
				held[i].Write(value)
			}
		})
		if leftover > 0 {
			return fmt.Errorf("peer %s has %d leftover or damaged records, or open views", p.ID.Short(), leftover)
		}
		for i, c := range copies {
			a, got := c.Descriptor.Arc, contents{held[i].String(), c.Bytes, c.Level}
			if want, ok := first[a]; ok && want != got {
				return fmt.Errorf("the replicas of arc %v differ: %v and %v", a, want, got)
			}
			first[a] = got
		}
	}
	return nil
}

// String lists every replica, for the report of a failure.
func (r *Ring) String() string {
	var lines []string
	for _, p := range r.Peers {
		lines = append(lines, fmt.Sprintf(" peer %s up=%t guest=%t full=%t firewall=%t level=%d zone=%q leaves=%d: %s", p.ID.Short(), p.Up(), p.Guest,
			p.Disk.Full(), p.firewalled, p.Core.Arcs.Level(), p.Zone, len(p.Core.Overlay.LeafSet()), cmp.Or(p.Core.Arcs.Unsettled(), "settled")))
		for _, c := range p.Core.Arcs.Copies() {
			d := c.Descriptor
			line := fmt.Sprintf("%v at %s #%d generation %d epoch %d level %d last %v leader %s retired=%t blank=%t:",
				d.Arc, p.ID.Short(), c.ID, d.Generation, d.Epoch.Index, c.Level, c.Last, c.Leader.Short(), c.Retired, c.Blank)
			for _, m := range d.Members {
				line += fmt.Sprintf(" %d%c@%s", m.ID, "vlio"[m.Seat], m.Peer.Short())
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
