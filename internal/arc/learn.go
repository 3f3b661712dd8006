package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// marker stays where a replica was, so that no old descriptor brings it back
// with its votes forgotten.
type marker struct {
	arc        wire.Arc
	generation uint32
	// floor is the lowest ID that a replica here may still have.
	floor uint64
	// proof is the descriptor that ended the replica.
	proof *wire.Descriptor
}

func (m *marker) Code(c *codec.Codec) {
	m.arc.Code(c)
	codec.Uint(c, &m.generation)
	codec.Uint(c, &m.floor)
	codec.Optional(c, &m.proof)
	c.Require(m.proof != nil)
}

// spent reports that this peer may never again hold a replica of that ID.
func (h *Host) spent(a wire.Arc, generation uint32, id uint64) bool {
	return slices.ContainsFunc(h.markers, func(m *marker) bool {
		return m.generation == generation && m.arc.Overlaps(a) && id < m.floor
	})
}

// learn takes in a descriptor. Every descriptor is committed, so it proves
// something to the replicas here that it overlaps.
func (h *Host) learn(d *wire.Descriptor) {
	if known := h.directory.routes[d.Arc]; known == nil || d.Newer(known.desc) {
		h.directory.add(d)
		h.client.learned(d.Arc)
	}
	if h.disk == nil {
		return
	}
	for slices.ContainsFunc(h.overlapping(d.Arc), func(r *replica) bool {
		if d.Newer(r.desc) {
			r.overtakenBy(d)
		}
		return r.closed
	}) {
	}
	if len(h.overlapping(d.Arc)) == 0 {
		h.adopt(d)
	}
}

func (r *replica) overtakenBy(d *wire.Descriptor) {
	deeper := int(d.Arc.Bits) - int(r.arc().Bits)
	switch {
	case d.Generation > r.desc.Generation:
		// What is set aside must have the writes that are only in the log.
		if r.stop(); !r.blank() {
			r.applyAllWrites()
		}
		r.drop(d, r.id+1)
	case deeper == 0:
		r.membersOvertaken(d)
	case deeper > 0 && deeper <= len(d.Splits):
		// The arc has split, and its group is no more.
		if split := d.Splits[len(d.Splits)-deeper]; r.log.has(split) && split.Index > r.applied.Index && !r.blank() {
			r.stop()
			r.apply(r.log.after(r.applied.Index)[:split.Index-r.applied.Index])
		}
		// Without the split's entry, this was not in the majority that has all of
		// the log. It may join the halves as a blank, since it never voted there.
		if floor := r.id; !r.closed {
			if r.retired {
				floor++
			}
			r.drop(d, floor)
		}
	}
}

func (r *replica) membersOvertaken(d *wire.Descriptor) {
	if _, ok := d.Members.Get(r.id); !ok || r.h.ownID(d) > r.id {
		r.drop(d, r.id+1)
		return
	}
	r.members = r.h.directory.add(d).desc.Members
	// The members that could tell of this commit may have been removed by it.
	if r.node != nil && r.lead == nil && !r.blank() && r.log.has(d.Epoch) && r.node.BasicStatus().GetCommit() < d.Epoch.Index {
		r.log.commit = d.Epoch.Index
		r.start()
	}
}

// ownID returns the newest ID that a descriptor has for this peer's disk, or 0.
func (h *Host) ownID(d *wire.Descriptor) (id uint64) {
	for _, m := range d.Members {
		if m.Peer == h.self && m.Life == h.life {
			id = m.ID
		}
	}
	return id
}

// adopt makes a blank replica, if the descriptor names this peer.
func (h *Host) adopt(d *wire.Descriptor) {
	id := h.ownID(d)
	if id == 0 || h.spent(d.Arc, d.Generation, id) ||
		slices.ContainsFunc(h.newestIn(d.Arc), func(other *wire.Descriptor) bool { return other.Newer(d) }) {
		return
	}
	h.add(header{shared: shared{desc: d}, id: id, life: h.life}).startOnceSaved(nil)
}

// drop deletes a replica that a newer descriptor has no use for.
func (r *replica) drop(proof *wire.Descriptor, floor uint64) {
	h := r.h
	h.remove(r)
	if !r.blank() {
		h.trash.add(&trash{arc: r.arc(), space: r.space, setAside: proof.Generation > r.desc.Generation})
	}
	h.mark(&marker{r.arc(), r.desc.Generation, floor, proof})
	if proof.Arc == r.arc() && !r.retired {
		h.departure.farewells = append(h.departure.farewells, &farewell{proof: proof})
	}
}

func (h *Host) mark(m *marker) {
	h.markers = append(slices.DeleteFunc(h.markers, func(old *marker) bool {
		return old.arc == m.arc && old.generation == m.generation
	}), m)
	h.state.Put(arcKey(markerTag, m.arc, m.generation), codec.Append(nil, m))
}

// newestIn returns the descriptors known here that overlap an arc, but for those
// that a newer one covers.
func (h *Host) newestIn(a wire.Arc) []*wire.Descriptor {
	for _, m := range h.markers {
		if m.proof.Arc.Overlaps(a) {
			h.directory.add(m.proof) // it may have been pushed out
		}
	}
	return h.directory.between(a.First(), a.Last())
}
