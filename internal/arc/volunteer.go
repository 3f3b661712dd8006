package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// Full disks push an arc away from its midpoint. If they fill one side of its leader's
// leaf set, the leader cannot see a nearer peer behind them. That peer then volunteers.

const volunteerLasts = 3 * timing.Round

// volunteer is the last peer that has asked a leader for a replica.
type volunteer struct {
	id    guid.ID
	until time.Duration
}

// volunteer asks for the arcs that should be here, if their leaders may be out of sight.
func (h *Host) volunteer() {
	lacksRoom := func(id guid.ID) bool {
		v := h.health.Vitals(id)
		return v.Full || v.Room != 0
	}
	if !slices.ContainsFunc(h.ring.LeafSet(), lacksRoom) || h.seesWholeRing() {
		return
	}
	for d := range h.awaitedArcs() {
		for _, id := range d.Peers() {
			if id != h.self {
				h.env.Send(id, &wire.Volunteer{Arc: d.Arc})
			}
		}
	}
}

func (h *Host) receiveVolunteer(from guid.ID, m *wire.Volunteer) {
	if r := h.replicas.holder(m.Arc.First()); r != nil && r.lead != nil && r.arc() == m.Arc {
		r.lead.volunteer = volunteer{from, h.env.Now() + volunteerLasts}
		h.health.Probe(from) // It may be remembered as full. Fresh vitals bring a review.
	}
	// The arc may have moved on, out of the sender's sight.
	h.directory.Publish(from, h.directory.Between(m.Arc.First(), m.Arc.Last())...)
}
