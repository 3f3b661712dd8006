package arc

import (
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

// maxGeneration keeps versions positive as signed numbers, which Redis clients need.
const maxGeneration = 1<<(63-wire.GenerationShift) - 1

// Found makes the ring's first arcs, unless this peer has ever held one. Only the founder
// may call it, and only until Ready has been true once.
func (h *Host) Found() {
	if len(h.replicas)+len(h.markers.list)+len(h.backups.list) > 0 {
		return
	}
	for i := range uint64(1 << placement.FoundingBits) {
		a := wire.ArcOf(i<<(64-placement.FoundingBits), placement.FoundingBits)
		h.beginGeneration(machine.Found(&h.machines, a, h.state.newSpace(), 0), 0, wire.Point{}, func() {})
	}
}

// beginGeneration starts a group with this peer as its only member. Its log goes on after
// the last entry that the machine has applied.
func (h *Host) beginGeneration(m *machine.Machine, generation uint32, after wire.Point, started func()) {
	const id = 1
	first := wire.Point{Index: after.Index + 1, Term: max(1, after.Term)}
	desc := &wire.Descriptor{
		Arc: m.Region().Arc, Generation: generation, Epoch: first, NextID: id + 1,
		Members: wire.Members{{ID: id, Peer: h.self, Life: h.life}},
	}
	r := h.add(header{desc: desc, applied: first, id: id, life: h.life}, m)
	r.startOnceSaved(func() {
		r.election.campaign()
		h.directory.Spread(desc, nil)
		started()
	})
}

// Revive starts a new generation of an arc from this peer's copy. Writes that the copy
// lacks are lost, and the old members stop when they hear of it.
func (h *Host) Revive(rev wire.Revival, done func(error)) {
	// An earlier recovery may have left no copy to survey, but only its descriptor.
	above := rev.Above
	for _, d := range h.newestIn(rev.Arc) {
		above = max(above, d.Generation)
	}
	// The step is by chance, so that two recoveries at once hardly ever tie.
	generation := above + 1 + h.env.Rand().Uint32N(256)
	var source *replica
	if !rev.Empty {
		source = h.bestCopy(rev.Arc)
	}
	changed := func(r *replica) bool { return r.desc.Generation > rev.Above || r.pauses > 0 }
	if h.disk == nil || generation > maxGeneration || source == nil && !rev.Empty || slices.ContainsFunc(h.replicas.overlapping(rev.Arc), changed) {
		h.env.After(0, func() { done(errors.New("the arc has changed since it was surveyed: run the recovery again")) })
		return
	}
	proof := &wire.Descriptor{Arc: rev.Arc, Generation: generation, Members: wire.Members{{ID: 1, Peer: h.self, Life: h.life}}}
	var next *machine.Machine
	var applied wire.Point
	if source == nil {
		next = machine.Found(&h.machines, rev.Arc, h.state.newSpace(), generation)
	} else {
		h.takeOver(source, proof)
		next, applied = source.machine.Revive(rev.Arc, generation), source.applied
	}
	for _, r := range h.replicas.overlapping(rev.Arc) {
		r.applyUncommitted()
		r.drop(proof, r.id+1)
	}
	h.beginGeneration(next, generation, applied, func() { done(nil) })
}

// bestCopy returns this peer's freshest replica or backup that has all of an arc, or nil.
func (h *Host) bestCopy(a wire.Arc) *replica {
	best := h.backups.covering(a)
	r := h.replicas.holder(a.First())
	if r != nil && !r.blank() && r.arc().Bits <= a.Bits && (best == nil || compareFreshness(r.report(), best.report()) >= 0) {
		return r
	}
	return best
}

// takeOver ends the source of a recovery, and leaves its records of the revived arc.
func (h *Host) takeOver(source *replica, proof *wire.Descriptor) {
	if source.log == nil {
		h.backups.take(source)
	} else {
		source.applyUncommitted()
		source.close()
		h.markers.add(&marker{source.arc(), source.desc.Generation, source.id + 1, proof})
	}
	// The rest of a wider copy belongs to other arcs, whose recovery may need it too.
	for a := proof.Arc; a.Bits > source.arc().Bits; a = wire.ArcOf(a.Prefix, a.Bits-1) {
		sibling := wire.Arc{Prefix: a.Prefix ^ 1<<(64-a.Bits), Bits: a.Bits}
		h.backups.keepOrphans(sibling, source.machine.Header())
	}
}
