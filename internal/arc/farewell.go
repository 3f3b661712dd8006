package arc

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// farewell is a removal of one of this peer's replicas that the others may still forget.
// A commit index is not synced, so a crash can put them back in the joint configuration,
// where they may have no majority without this peer's word. So a peer does not go while
// it has farewells.
type farewell struct {
	proof     *wire.Descriptor
	confirmed []guid.ID
}

func (d *departure) sayFarewells() {
	h := d.h
	// A later descriptor shows that a majority has synced entries, and with them a commit
	// index, beyond the removal.
	d.farewells = slices.DeleteFunc(d.farewells, func(f *farewell) bool {
		route := h.directory.Lookup(f.proof.Arc.First())
		return route != nil && route.Descriptor.Newer(f.proof)
	})
	for _, f := range d.farewells {
		for _, id := range f.proof.Peers() {
			if id != h.self && !slices.Contains(f.confirmed, id) {
				h.env.Send(id, &wire.Farewell{Descriptor: *f.proof})
				h.health.Probe(id)
			}
		}
		if !f.proof.Members.Majority(h.health.Up) {
			h.directory.Search(f.proof.Arc.First())
		}
	}
}

func (d *departure) receiveFarewell(from guid.ID, m *wire.Farewell) {
	h, desc := d.h, &m.Descriptor
	if m.Confirmed {
		d.confirmFarewell(from, desc)
		return
	}
	h.learn(desc)
	behind := func(r *replica) bool { return desc.Newer(r.desc) && !r.retired }
	if h.disk != nil && !slices.ContainsFunc(h.replicas.overlapping(desc.Arc), behind) {
		h.state.commit(func() { h.env.Send(from, &wire.Farewell{Descriptor: *desc, Confirmed: true}) })
	}
}

func (d *departure) confirmFarewell(by guid.ID, saved *wire.Descriptor) {
	d.farewells = slices.DeleteFunc(d.farewells, func(f *farewell) bool {
		if f.proof.Arc == saved.Arc && !f.proof.Newer(saved) {
			f.confirmed = append(f.confirmed, by)
		}
		return f.proof.Members.Majority(func(m wire.Member) bool { return slices.Contains(f.confirmed, m.Peer) })
	})
}
