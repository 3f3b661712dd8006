package simring

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/witness"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// restore starts a peer from a backup, with --restored.
func (t *Trial) restore(p *Peer, happened func()) bool {
	if p.Guest {
		return false
	}
	restore := p.Backup()
	t.whenSpare(p, func() bool {
		t.kill(p)
		restore(true)
		happened()
		return true
	})
	return true
}

// rollBack starts a peer from a backup, and tells nobody. It keeps to the rollbacks that
// can be noticed: the other voters have heard of a write that the backup lacks.
func (t *Trial) rollBack(p *Peer, happened func()) bool {
	life := p.life()
	// The only voter of an arc would ask nobody before it serves.
	if life == 0 || !t.intact(2) {
		return false
	}
	restore, writes, earlier := p.Backup(), p.Disk.appends, t.Faults["rollback"]
	t.whenSpare(p, func() bool {
		// The backup remembers writes that another peer has lost since. It would accuse that
		// one again, and the arc would be short of two voters at once.
		if t.Faults["rollback"] > earlier {
			return true
		}
		for _, fellow := range t.fellowsOf(p) {
			seen := fellow.Disk.remembers(p.ID)
			if seen.Former != life && (seen.Life != life || seen.Mark.Count <= writes) {
				return false
			}
		}
		for _, c := range p.Core.Arcs.Copies() {
			p.rolledBack = append(p.rolledBack, ofGroup{c.Descriptor.Arc, c.Descriptor.Generation, c.ID})
		}
		t.invariants.excuse(p.ID)
		t.kill(p)
		restore(false)
		happened()
		return true
	})
	return true
}

// wasRolledBack reports that a copy is of a replica that may have forgotten its promises.
func (p *Peer) wasRolledBack(c wire.Copy) bool {
	return slices.ContainsFunc(p.rolledBack, func(r ofGroup) bool {
		return r.arc.Overlaps(c.Descriptor.Arc) && r.generation == c.Descriptor.Generation && r.number == c.ID
	})
}

// whenSpare waits a while, and then until the ring can do without a peer's disk and use accepts.
func (t *Trial) whenSpare(p *Peer, use func() bool) {
	t.After(min(t.while(), 3*time.Second), func() {
		t.soon(func() bool { return p.Up() && t.mayLose(p, spareVoters) && use() })
	})
}

// life returns the one that the peer's replicas are bound to, or 0 if it has none.
func (p *Peer) life() uint64 {
	for _, c := range p.Core.Arcs.Copies() {
		if m, ok := c.Descriptor.Members.Get(c.ID); ok && !c.Retired {
			return m.Life
		}
	}
	return 0
}

// fellowsOf returns the other voters of the arcs that any peer takes p for a member of.
func (t *Trial) fellowsOf(p *Peer) (fellows []*Peer) {
	for _, holder := range t.Peers {
		for _, c := range holder.Core.Arcs.Copies() {
			if !slices.ContainsFunc(c.Descriptor.Members, func(m wire.Member) bool { return m.Peer == p.ID }) {
				continue
			}
			for _, id := range c.Descriptor.Peers() {
				if id != p.ID && !slices.Contains(fellows, t.byID[id]) {
					fellows = append(fellows, t.byID[id])
				}
			}
		}
	}
	return fellows
}

// remembers returns what the disk has synced of how far another peer's has come.
func (d *Disk) remembers(peer guid.ID) (seen wire.Challenge) {
	d.state.Ascend("w", func(key string, value []byte) bool {
		var memory witness.Memory
		if key[0] == 'w' && codec.Decode(value, &memory) == nil && memory.Peer == peer {
			seen = memory.Seen
		}
		return key[0] == 'w'
	})
	return seen
}
