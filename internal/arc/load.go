package arc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kringle/kringle/internal/arc/journal"
	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/witness"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/store"
)

// load resumes what the disk holds.
func (h *Host) load() (err error) {
	limits := h.config.Limits
	h.state = state{State: store.NewState(h.disk), h: h}
	h.machines = machine.Config{Store: h.state.State, Supports: h.config.Level, Retries: limits.Retries, PageBytes: limits.PageBytes}
	h.journal, err = journal.Open(h.env, h.disk, journalHost{h}, journal.Config{SegmentBytes: limits.SegmentBytes, TailBytes: limits.TailBytes})
	if err != nil {
		return err
	}
	view := h.state.View()
	defer view.Close()
	headers, headersErr := loadAll[savedHeader](view, headerTag)
	markers, markersErr := loadAll[marker](view, markerTag)
	backups, backupsErr := loadAll[backup](view, backupTag)
	heap, trashErr := loadAll[trash](view, trashTag)
	memories, witnessErr := loadAll[witness.Memory](view, witnessTag)
	spaces, spacesErr := machine.Spaces(view)
	forgetful, lifeErr := h.loadLife()
	if err := errors.Join(headersErr, markersErr, backupsErr, trashErr, witnessErr, spacesErr, lifeErr); err != nil {
		return err
	}
	h.witness = witness.New(h.env, witnessOwner{h}, memories)
	h.markers.list, h.trash.heap = markers, heap
	for _, m := range markers {
		h.directory.Add(m.proof)
	}
	for _, b := range backups {
		h.backups.restore(b)
	}
	if err := h.loadReplicas(headers); err != nil {
		return err
	}
	// A space that is used twice would bring its old records into a new replica.
	for _, region := range slices.Concat(h.heldRegions(), h.trash.regions()) {
		spaces = append(spaces, region.Space)
	}
	slices.Sort(spaces)
	spaces = slices.Compact(spaces)
	h.state.lastSpace = slices.Max(append(spaces, 0))
	if forgetful {
		if err := h.salvage(view, spaces); err != nil {
			return err
		}
	}
	for r := range h.replicas.all() {
		r.start()
	}
	h.journal.Begin()
	h.trash.clean()
	return nil
}

// loadAll decodes every value whose key has the tag.
func loadAll[T any, P codec.Pointer[T]](view store.View, tag byte) (all []*T, err error) {
	scanErr := view.Scan(string(tag), string(tag+1), store.Whole, func(_ string, v store.Value) bool {
		var item *T
		item, err = decodeStored[T, P](v.Data)
		all = append(all, item)
		return err == nil
	})
	return all, errors.Join(err, scanErr)
}

func (h *Host) loadReplicas(headers []*savedHeader) error {
	// A salvaged state can hold the header of an arc beside those of its halves.
	slices.SortStableFunc(headers, func(a, b *savedHeader) int {
		return cmp.Or(cmp.Compare(b.desc.Generation, a.desc.Generation), cmp.Compare(b.desc.Epoch.Index, a.desc.Epoch.Index))
	})
	for _, saved := range headers {
		a := saved.desc.Arc
		if len(h.replicas.overlapping(a)) > 0 {
			h.state.remove(arcKey(headerTag, a))
			h.state.remove(arcKey(retriesTag, a))
			continue
		}
		r := h.add(saved.header, machine.New(&h.machines, a, saved.machine))
		retries, err := h.state.Get(arcKey(retriesTag, a), store.Whole)
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return err
		}
		whole := err == nil && codec.Decode(retries.Data, r.machine.Retries()) == nil && r.log.Continues(r.applied.Index)
		switch {
		case r.life != h.life:
			r.retired = true
		case !whole:
			r.retire(store.ErrDamaged)
		case saved.machine.Level > h.config.Level:
			r.halt(fmt.Errorf("feature level %d: %w", saved.machine.Level, machine.ErrUnsupported))
		}
	}
	return nil
}

// heldRegions returns where the records of replicas and backups are.
func (h *Host) heldRegions() []machine.Region {
	var regions []machine.Region
	for _, r := range slices.Concat(h.replicas, h.backups.list) {
		if !r.blank() {
			regions = append(regions, r.machine.Region())
		}
	}
	return regions
}
