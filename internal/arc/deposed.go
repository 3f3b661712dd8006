package arc

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// claimRounds pass between two claims.
const claimRounds = 2

// claimLead finds out, without waking any arc, whether this peer has been deposed in its
// sleep. Its subscriptions would then wait for news that goes elsewhere. Some member of
// any majority knows of the new leader, and either objects or is found to be down.
func (p *publisher) claimLead() {
	h := p.h
	var fellows []guid.ID
	claims := map[guid.ID]*wire.Leading{}
	for l := range h.replicas.leaders() {
		if len(l.audience.subscriptions) == 0 {
			continue
		}
		for m := range l.r.others() {
			if claims[m.Peer] == nil {
				fellows, claims[m.Peer] = append(fellows, m.Peer), &wire.Leading{}
			}
			claim := claims[m.Peer]
			claim.Reigns = append(claim.Reigns, wire.Reign{Arc: l.r.arc(), Generation: l.r.desc.Generation, Term: l.term})
		}
	}
	for _, id := range fellows {
		if h.health.Down(id) {
			continue
		}
		h.env.Send(id, claims[id])
		if !h.health.HeardWithin(id, claimRounds*timing.Round+timing.Heartbeat) {
			h.health.Probe(id)
		}
	}
}

// checkClaim objects to each reign that has ended.
func (h *Host) checkClaim(from guid.ID, m *wire.Leading) {
	for _, reign := range m.Reigns {
		r := h.replicas.exactly(&wire.Envelope{Arc: reign.Arc, Generation: reign.Generation})
		if r != nil && r.log.Term <= reign.Term {
			continue
		}
		h.directory.Publish(from, h.newestIn(reign.Arc)...)
		if r == nil || r.node == nil {
			continue
		}
		// That makes it send a heartbeat, whose answer has the new term.
		for member := range r.others() {
			if member.Peer == from {
				r.send(member, &wire.Nudge{Epoch: r.desc.Epoch.Index})
			}
		}
	}
}
