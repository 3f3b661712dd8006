package arc

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/placement"
)

// shortlist returns the peers that a replica may place its arc on. Each replica asks each
// round, so it leaves out those that cannot be chosen: all beyond r peers with no drawback.
func (r *replica) shortlist() []guid.ID {
	h := r.h
	peers := append(h.ring.LeafSet(), h.self)
	if l := r.lead; l != nil && h.env.Now() < l.volunteer.until && !slices.Contains(peers, l.volunteer.id) {
		peers = append(peers, l.volunteer.id)
	}
	midpoint, good := r.arc().Midpoint(), 0
	for i := range peers {
		nearest := slices.Index(peers, slices.MinFunc(peers[i:], midpoint.Nearer))
		peers[i], peers[nearest] = peers[nearest], peers[i]
		id := peers[i]
		v := h.health.Vitals(id)
		if v.Zone != "" {
			break // Zones make the choice depend on all of them.
		}
		if !h.health.Down(id) && !v.Departing() && r.mayRunOn(id) && r.roomOn(id) == placement.Ample {
			good++
		}
		if good == h.config.Replicas {
			return peers[:i+1]
		}
	}
	return peers
}
