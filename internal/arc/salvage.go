package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/store"
)

// salvage puts in order a state that may have lost any of its keys, or got back old ones.
// All its replicas have retired. What is left is to see that no record is deleted which a
// recovery could use, and that none stays for ever.
func (h *Host) salvage(view store.View, spaces []machine.Space) error {
	held := h.heldRegions()
	for _, t := range slices.Clone(h.trash.heap) {
		if slices.ContainsFunc(held, func(r machine.Region) bool { return r.Space == t.Space && r.Arc.Overlaps(t.Arc) }) {
			h.trash.remove(t)
		}
	}
	claimed := slices.Concat(held, h.trash.regions())
	for _, space := range spaces {
		for _, region := range unclaimed(machine.Region{Space: space}, claimed) {
			header, err := machine.Salvage(view, region)
			if err != nil {
				return err
			}
			if header.Size.Records > 0 {
				h.backups.keepOrphans(region.Arc, header)
			}
		}
	}
	return nil
}

// unclaimed returns the parts of a region that no other overlaps, as wide as arcs can be.
func unclaimed(region machine.Region, claimed []machine.Region) []machine.Region {
	divided := region.Arc.Bits < placement.FoundingBits
	for _, other := range claimed {
		if other.Space != region.Space || !other.Arc.Overlaps(region.Arc) {
			continue
		}
		if other.Arc.Bits <= region.Arc.Bits {
			return nil
		}
		divided = true
	}
	if !divided {
		return []machine.Region{region}
	}
	var parts []machine.Region
	for _, half := range region.Arc.Halves() {
		parts = append(parts, unclaimed(machine.Region{Space: region.Space, Arc: half}, claimed)...)
	}
	return parts
}
