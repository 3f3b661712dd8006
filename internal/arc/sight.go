package arc

import (
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// A leader places its arc on the peers in its leaf set. In a ring that is larger than
// that, two peers see different candidates.

func (h *Host) seesWholeRing() bool {
	near := h.ring.LeafSet()
	if len(near) < 2 {
		return true
	}
	_, sure := h.ring.Root(near[len(near)/2-1].Add(guid.ID{Lo: 1}))
	return sure
}

// atEdge reports that some of the peers are at an edge of the leaf set, beyond which
// there may be better ones.
func (h *Host) atEdge(peers []guid.ID) bool {
	near := h.ring.LeafSet()
	n := len(near)
	return !h.seesWholeRing() && (slices.Contains(peers, near[n/2-1]) || slices.Contains(peers, near[n/2]))
}

// amongNearest reports that a peer is surely one of the r nearest to an arc's midpoint.
func (h *Host) amongNearest(a wire.Arc, peer guid.ID) bool {
	midpoint := a.Midpoint()
	farther := func(id guid.ID) bool { return midpoint.Nearer(id, peer) > 0 }
	asNear := slices.DeleteFunc(append(slices.Clone(h.ring.LeafSet()), h.self), farther)
	return len(asNear) <= h.config.Replicas && !h.atEdge(asNear)
}
