package machine

import (
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// Revive returns the machine of a new generation of all or part of the arc, and ends m.
func (m *Machine) Revive(arc wire.Arc, generation uint32) *Machine {
	next := m.part(arc)
	next.header.Version = firstVersion(generation)
	next.header.Horizon = next.header.Version // Any abort may be among the lost writes.
	next.history = history{floor: next.header.Version}
	// The copy may have been salvaged from a damaged disk, with a header older than its records.
	next.header.Size.Estimated = true
	next.header.Dependents = true
	next.header.Named = false
	return next
}

// Renumber gives new versions to the records that were written after a version, by
// entries that may never have been committed. Other values may have had those versions
// elsewhere, and a caller that saw one must not pass a condition with it here. The
// history must still have all these writes.
//
// The new versions are in the upper half of the generation's, which no counter reaches.
// chance keeps apart those of two copies.
func (m *Machine) Renumber(after kv.Version, chance uint32) {
	changes := m.history.after(after)
	if len(changes) == 0 {
		return
	}
	u := update{machine: m, header: m.header}
	u.header.Version = firstVersion(wire.GenerationOf(after)) + 1<<(wire.GenerationShift-1) + kv.Version(chance)<<10
	for _, c := range changes {
		// It has just been written, so it is in memory and cannot be damaged.
		rec, err := m.load(c.name, store.Whole)
		if err == nil && rec.version == c.version {
			u.set(c.name, &rec, rec)
		}
	}
	u.commit(store.Part{})
}
