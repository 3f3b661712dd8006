package health

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
)

// zoneKeep is how old the news of a neighbour's zone gets before it is asked again. A peer
// that restarts in another zone says so at once, so this only makes up for lost messages.
const zoneKeep = 10 * time.Second

// Zoned reports that this peer or one in mind has a zone. Until then zones cost nothing.
func (m *Monitor) Zoned() bool {
	return m.owner.Vitals().Zone != "" || slices.ContainsFunc(m.list, func(p *peer) bool { return p.vitals.Zone != "" })
}

// KnowsZones reports that all neighbours that are up have told theirs. A peer that has
// not would look like a zone of its own, and draw replicas out of the real ones.
func (m *Monitor) KnowsZones() bool {
	untold := func(id guid.ID) bool { return m.Vitals(id).Life == 0 && !m.Down(id) }
	return !m.Zoned() || !slices.ContainsFunc(m.ring.LeafSet(), untold)
}

// learnZones asks the peers whose zones are unknown, and one whose zone is old news. Each
// question tells this peer's own.
func (m *Monitor) learnZones(near, fellows []guid.ID) {
	if m.owner.Vitals().Life == 0 || !m.Zoned() {
		return
	}
	var oldest *peer
	for _, id := range slices.Concat(near, fellows) {
		m.Track(id)
		switch p := m.byID[id]; {
		case p.vitals.Life == 0:
			m.probe(p)
		case !p.down && (oldest == nil || p.vitalsAt < oldest.vitalsAt):
			oldest = p
		}
	}
	if oldest != nil && m.env.Now()-oldest.vitalsAt > zoneKeep {
		m.probe(oldest)
	}
}
