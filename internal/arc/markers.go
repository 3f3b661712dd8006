package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/internal/wire"
)

// marker stays where a replica was, so that no old descriptor brings it back with its
// votes forgotten.
type marker struct {
	arc        wire.Arc
	generation uint32
	// floor is the lowest ID that a replica here may still have.
	floor uint64
	// proof is the descriptor that ended the replica.
	proof *wire.Descriptor
}

func (m *marker) Code(c *codec.Codec) { field.Code(c, m) }

func (m *marker) Fields(c *codec.Codec) {
	m.arc.Field(c, 1)
	field.Uint(c, 2, &m.generation)
	field.Uint(c, 3, &m.floor)
	field.Optional(c, 4, &m.proof)
	c.Require(m.proof != nil)
}

type markers struct {
	h    *Host
	list []*marker
}

func (ms *markers) add(m *marker) {
	ms.list = slices.DeleteFunc(ms.list, func(old *marker) bool { return old.arc == m.arc && old.generation == m.generation })
	ms.list = append(ms.list, m)
	ms.h.state.save(arcKey(markerTag, m.arc, m.generation), m)
}

// spent reports that this peer may never again hold a replica of that ID.
func (ms *markers) spent(a wire.Arc, generation uint32, id uint64) bool {
	return slices.ContainsFunc(ms.list, func(m *marker) bool {
		return m.generation == generation && m.arc.Overlaps(a) && id < m.floor
	})
}
