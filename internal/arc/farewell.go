package arc

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// farewell is a removal of one of this peer's replicas that the others may still
// forget. A commit index is not synced, so a crash can put them back in the joint
// configuration, where they may have no majority without this peer's word. So a
// peer does not go while it has farewells.
type farewell struct {
	proof     *wire.Descriptor
	confirmed []guid.ID
}

func (h *Host) sayFarewells() {
	d := &h.departure
	// A later descriptor shows that a majority has synced entries, and with them a
	// commit index, beyond the removal.
	d.farewells = slices.DeleteFunc(d.farewells, func(f *farewell) bool {
		route := h.directory.lookup(f.proof.Arc.First())
		return route != nil && route.desc.Newer(f.proof)
	})
	for _, f := range d.farewells {
		for _, id := range f.proof.Peers() {
			if id != h.self && !slices.Contains(f.confirmed, id) {
				h.env.Send(id, &wire.Farewell{Descriptor: *f.proof})
				h.peers.probe(id)
			}
		}
		if !f.proof.Members.Majority(h.up) {
			h.find(f.proof.Arc.First(), true)
		}
	}
}

func (h *Host) receiveFarewell(from guid.ID, m *wire.Farewell) {
	d := &m.Descriptor
	if m.Confirmed {
		h.departure.farewells = slices.DeleteFunc(h.departure.farewells, func(f *farewell) bool {
			if f.proof.Arc == d.Arc && !f.proof.Newer(d) {
				f.confirmed = append(f.confirmed, from)
			}
			return f.proof.Members.Majority(func(m wire.Member) bool { return slices.Contains(f.confirmed, m.Peer) })
		})
		return
	}
	h.learn(d)
	if h.disk != nil && !slices.ContainsFunc(h.overlapping(d.Arc), func(r *replica) bool { return d.Newer(r.desc) && !r.retired }) {
		h.commit(func() { h.env.Send(from, &wire.Farewell{Descriptor: *d, Confirmed: true}) })
	}
}
