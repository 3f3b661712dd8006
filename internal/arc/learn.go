package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/wire"
)

// learn takes in a descriptor. Every descriptor is committed, so it proves something to
// the replicas here that it overlaps.
func (h *Host) learn(d *wire.Descriptor) {
	if h.directory.Add(d) {
		h.client.Learned(d.Arc)
	}
	if h.disk == nil {
		return
	}
	// A replica that splits leaves halves, which the descriptor may have overtaken too.
	for again := true; again; {
		again = false
		for _, r := range h.replicas.overlapping(d.Arc) {
			if !r.closed && d.Newer(r.desc) {
				r.overtakenBy(d)
			}
			again = again || r.closed
		}
	}
	if len(h.replicas.overlapping(d.Arc)) == 0 {
		h.adopt(d)
	}
}

func (r *replica) overtakenBy(d *wire.Descriptor) {
	deeper := int(d.Arc.Bits) - int(r.arc().Bits)
	switch {
	case d.Generation > r.desc.Generation:
		// What is set aside must have the writes that are only in the log.
		r.applyUncommitted()
		r.drop(d, r.id+1)
	case deeper == 0:
		r.membersOvertaken(d)
	case deeper > 0 && deeper <= len(d.Splits):
		r.splitOvertaken(d, d.Splits[len(d.Splits)-deeper])
	}
}

func (r *replica) membersOvertaken(d *wire.Descriptor) {
	if _, stays := d.Members.Get(r.id); !stays || r.h.ownID(d) > r.id {
		r.drop(d, r.id+1)
		return
	}
	r.members = r.h.newestMembers(d)
	// The members that could tell of this commit may have been removed by it.
	following := r.node != nil && r.lead == nil && !r.blank()
	if following && r.log.Has(d.Epoch) && r.node.BasicStatus().GetCommit() < d.Epoch.Index {
		r.log.Commit = d.Epoch.Index
		r.start()
	}
}

// splitOvertaken ends a replica whose group is no more, so that no leader will tell it of
// the split.
func (r *replica) splitOvertaken(d *wire.Descriptor, split wire.Point) {
	if !r.blank() && r.log.Has(r.applied) && r.log.Has(split) && split.Index > r.applied.Index {
		r.stop()
		if r.halted == nil {
			r.apply(r.log.After(r.applied.Index)[:split.Index-r.applied.Index])
		}
		if r.closed || r.halted != nil && !r.retired {
			// A halted one has acknowledged the split, so it must not join the halves with less.
			return
		}
	}
	// Without the split's entry, this was not in the majority that has all of the log. It
	// may join the halves as a blank, since it never voted there.
	floor := r.id
	if r.retired {
		floor++
	}
	r.drop(d, floor)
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
	if id == 0 || h.markers.spent(d.Arc, d.Generation, id) {
		return
	}
	if slices.ContainsFunc(h.newestIn(d.Arc), func(other *wire.Descriptor) bool { return other.Newer(d) }) {
		return
	}
	r := h.add(header{desc: d, id: id, life: h.life}, machine.New(&h.machines, d.Arc, machine.Header{}))
	r.startOnceSaved(nil)
}

// drop ends a replica that a newer descriptor has no use for. No replica here may have
// an ID below floor afterwards.
func (r *replica) drop(proof *wire.Descriptor, floor uint64) {
	h := r.h
	h.markers.add(&marker{r.arc(), r.desc.Generation, floor, proof})
	if proof.Arc == r.arc() && !r.retired {
		h.departure.farewells = append(h.departure.farewells, &farewell{proof: proof})
	}
	superseded := proof.Generation > r.desc.Generation
	keep := !r.blank() && !superseded && h.backups.neededBeside(proof)
	if keep {
		r.applyUncommitted()
	}
	r.close()
	switch {
	case keep:
		h.backups.keep(r)
	case !r.blank():
		h.trash.add(r.machine.Region(), superseded)
	}
}

// newestIn returns the descriptors known here that overlap an arc, but for those that a
// newer one covers.
func (h *Host) newestIn(a wire.Arc) []*wire.Descriptor {
	for _, m := range h.markers.list {
		if m.proof.Arc.Overlaps(a) {
			h.directory.Add(m.proof) // It may have been pushed out.
		}
	}
	return h.directory.Between(a.First(), a.Last())
}
