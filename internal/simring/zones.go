package simring

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc"
)

// drawZones puts the peers of one ring in three into zones, of unequal sizes.
func (t *Trial) drawZones() {
	if t.Rand().IntN(3) == 0 {
		zones := pick(t.Rand(), []string{"a", "b", "c"}, []string{"a", "a", "a", "b", "c", ""}, []string{"a", "b"})
		t.NewZone = func() string { return pick(t.Rand(), zones...) }
	}
}

// Margin surveys the peers that are up, as `peer status --ring` does.
func (r *Ring) Margin() arc.Margin {
	zones := map[guid.ID]string{}
	for _, p := range r.runningMembers() {
		zones[p.ID] = p.Core.Arcs.Zone()
	}
	return arc.MarginOf(r.copies(), zones)
}

// loseZone cuts a zone's power or its line.
func (t *Trial) loseZone(p *Peer) bool {
	if p.Zone == "" {
		return false
	}
	zone := t.where(func(other *Peer) bool { return other.Zone == p.Zone && other.Up() })
	if t.Rand().IntN(2) == 0 {
		return t.cutForAWhile(func() { t.Isolate(zone...) })
	}
	for _, other := range zone {
		t.crash(other)
	}
	return true
}

// changeReplicas does what `peer replicas` does. Each member hears of it at a time of its
// own, and one that restarts meanwhile begins with the old number.
func (t *Trial) changeReplicas(p *Peer) bool {
	r := pick(t.Rand(), 1, 2, 3, 3, 4, 5, 5)
	if r == t.Config.Arcs.Replicas || !t.mayLose(p, 1) {
		return false
	}
	t.Config.Arcs.Replicas = r
	t.replicas = append(t.replicas, r)
	for _, member := range t.members() {
		t.After(t.while(), func() {
			member.replicas = t.Config.Arcs.Replicas
			member.Node.After(0, func() { member.Core.Arcs.SetReplicas(member.replicas) })
		})
	}
	return true
}

// heardOfReplicas reports that no member goes by an old r.
func (t *Trial) heardOfReplicas() bool {
	return !slices.ContainsFunc(t.members(), func(p *Peer) bool { return p.Core.Arcs.Replicas() != t.Config.Arcs.Replicas })
}
