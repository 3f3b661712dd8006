package simring

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

// oldLevel is that of a release which lacks a feature that the workload uses.
const oldLevel = machine.Latest - 1

// rollUpgrade restarts each old peer with the new release, at a time of its own. Some
// are still old when the faults end.
func (t *Trial) rollUpgrade() {
	for _, p := range t.Peers {
		t.After(upTo(t.Rand(), faultsLast*5/4), func() {
			t.soon(func() bool { return t.upgrade(p) })
		})
	}
	t.NewLevel = func() wire.Level { return pick(t.Rand(), oldLevel, machine.Latest, machine.Latest) }
}

func (t *Trial) upgrade(p *Peer) bool {
	if p.destroyed() {
		return true
	}
	if !p.Up() || !t.stop(p) {
		return false
	}
	p.Level = machine.Latest
	t.Faults["upgrade"]++
	return true
}

// finishUpgrade restarts all peers that still run the old release.
func (t *Trial) finishUpgrade() {
	t.NewLevel = nil
	for _, p := range t.Peers {
		p.Level = machine.Latest
		if p.Up() && p.Core.Arcs.Level() < p.Level && p.stopping != p.Node && p.leaving != p.Node {
			p.Stop()
		}
	}
}

func (p *Peer) holdsOldArc() bool {
	return slices.ContainsFunc(p.Core.Arcs.Copies(), func(c wire.Copy) bool { return c.Level < machine.Latest })
}
