package simring

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
)

// The faults of this file take one copy of the data away. The ring must lose nothing
// by them, so each waits until the ring has made up for the one before.

// spareVoters is how many voters an arc needs to go on without one.
const spareVoters = 3

// intact reports that every arc has at least so many voters, and that each of them has
// its data. Peers may be down or cut off, and arcs may be on the move.
func (t *Trial) intact(voters int) bool {
	if t.departing() {
		return false
	}
	copies := map[*Peer][]wire.Copy{}
	for _, p := range t.members() {
		if p.diskSwapped || len(p.Disk.damaged) > 0 {
			return false
		}
		copies[p] = p.Core.Arcs.Copies()
	}
	holds := func(d *wire.Descriptor, m wire.Member) bool {
		p := t.byID[m.Peer]
		// A full disk takes no snapshot, so its replica may never catch up.
		return !p.staysFull && slices.ContainsFunc(copies[p], func(c wire.Copy) bool {
			same := c.ID == m.ID && c.Descriptor.Arc.Overlaps(d.Arc) && c.Descriptor.Generation == d.Generation
			return same && !c.Retired && !c.Blank && !p.wasRolledBack(c)
		})
	}
	for _, held := range copies {
		for _, c := range held {
			var seats [wire.Outgoing + 1]int
			for _, m := range c.Descriptor.Members {
				if m.Seat != wire.Learner && !holds(&c.Descriptor, m) {
					return false
				}
				seats[m.Seat]++
			}
			if seats[wire.Voter]+min(seats[wire.Incoming], seats[wire.Outgoing]) < voters {
				return false
			}
		}
	}
	return true
}

// departing reports that some peer is on its way out of the ring.
func (t *Trial) departing() bool {
	return slices.ContainsFunc(t.Peers, func(p *Peer) bool {
		return p.leaving == p.Node || slices.Contains(t.evicted, p.ID)
	})
}

// mayLose reports that a peer has data, and that the ring can do without it.
func (t *Trial) mayLose(p *Peer, voters int) bool {
	// An arc that has the voters may be about to give one up.
	if voters == spareVoters && !t.heardOfReplicas() || t.Config.Arcs.Replicas < voters {
		return false
	}
	// So may one whose leave was cut short, by an entry that no replica has applied yet.
	if t.unfinishedLeaves > 0 && t.checkSettled() != nil {
		return false
	}
	return (t.disaster == nil || t.disaster.over) && len(p.Core.Arcs.Copies()) > 0 && t.intact(voters)
}

func (t *Trial) leave(p *Peer, happened func()) bool {
	if len(t.members()) == 1 || !t.mayLose(p, 1) {
		return false
	}
	t.unfinishedLeaves++
	p.Leave(func(err error) {
		if err == nil {
			t.unfinishedLeaves--
			happened()
		}
	})
	return true
}

func (t *Trial) evict(p *Peer) bool {
	if !t.mayLose(p, spareVoters) {
		return false
	}
	p.Evict()
	if t.Rand().IntN(2) == 0 {
		t.Add()
	}
	return true
}

func (t *Trial) losePeer(p *Peer) bool {
	// In a ring smaller than r, a lost voter has no successor to be swapped for.
	if len(t.members()) < t.Config.Arcs.Replicas || !t.mayLose(p, spareVoters) {
		return false
	}
	p.Destroy()
	t.Add()
	return true
}

func (t *Trial) wipe(p *Peer) bool {
	if !t.mayLose(p, spareVoters) {
		return false
	}
	t.crash(p)
	p.Wipe()
	return true
}

func (t *Trial) damage(p *Peer) bool {
	if !t.mayLose(p, spareVoters) {
		return false
	}
	for range 8 {
		p.Disk.Damage(false)
	}
	return len(p.Disk.damaged) > 0
}

// loseTable does what a damaged table does to a real folder: the peer stops, and starts
// a new life with what is left.
func (t *Trial) loseTable(p *Peer) bool {
	if !t.mayLose(p, spareVoters) {
		return false
	}
	t.kill(p)
	for _, key := range p.Disk.state.Keys() {
		if t.Rand().IntN(3) == 0 {
			p.Disk.set(key, nil)
		}
	}
	p.Backup()(true)
	return true
}
