package arc

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// Outage is an arc that has no majority among the live peers.
type Outage struct {
	Arc wire.Arc
	// Missing are the voters to start again. It is empty if no live peer knows them.
	Missing []guid.ID
	// Holder has the best surviving copy, or is zero if there is none.
	Holder  guid.ID
	Revival wire.Revival
}

type heldCopy struct {
	wire.Copy
	holder guid.ID
}

// Survey finds the outages, given the copies of all live peers.
func Survey(copies map[guid.ID][]wire.Copy) []Outage {
	var all []heldCopy
	for _, id := range slices.SortedFunc(maps.Keys(copies), guid.ID.Compare) {
		for _, c := range copies[id] {
			all = append(all, heldCopy{c, id})
		}
	}
	return survey(wire.Arc{}, all)
}

func survey(a wire.Arc, all []heldCopy) []Outage {
	var overlapping, covering []heldCopy
	var newest *wire.Descriptor
	for i, c := range all {
		if d := &all[i].Descriptor; d.Arc.Overlaps(a) {
			overlapping = append(overlapping, c)
			if d.Arc.Bits <= a.Bits {
				covering = append(covering, c)
				if newest == nil || d.Newer(newest) {
					newest = d
				}
			}
		}
	}
	if a.Bits < foundingBits || slices.ContainsFunc(overlapping, func(c heldCopy) bool { return newest == nil || c.Descriptor.Newer(newest) }) {
		return append(survey(a.Halves()[0], overlapping), survey(a.Halves()[1], overlapping)...)
	}
	o := Outage{Arc: a, Revival: wire.Revival{Arc: a, Empty: true}}
	if newest == nil {
		return []Outage{o}
	}
	o.Revival.Above = newest.Generation
	votes := func(m wire.Member) bool {
		return slices.ContainsFunc(covering, func(c heldCopy) bool {
			return c.holder == m.Peer && c.ID == m.ID && !c.Retired && c.Descriptor.Generation == newest.Generation
		})
	}
	filled := slices.DeleteFunc(slices.Clone(covering), func(c heldCopy) bool { return c.Blank })
	if newest.Members.Majority(votes) && slices.ContainsFunc(filled, func(c heldCopy) bool {
		m, ok := newest.Members.Get(c.ID)
		return ok && m.Seat != wire.Learner && votes(m)
	}) {
		return nil
	}
	for _, m := range newest.Members {
		if m.Seat != wire.Learner && !votes(m) {
			o.Missing = append(o.Missing, m.Peer)
		}
	}
	if len(filled) > 0 {
		o.Holder, o.Revival.Empty = slices.MaxFunc(filled, fresher).holder, false
	}
	return []Outage{o}
}

func fresher(a, b heldCopy) int {
	return cmp.Or(
		cmp.Compare(a.Descriptor.Generation, b.Descriptor.Generation),
		cmp.Compare(a.Descriptor.Arc.Bits, b.Descriptor.Arc.Bits),
		cmp.Compare(a.Last.Term, b.Last.Term),
		cmp.Compare(a.Last.Index, b.Last.Index))
}

func generationVersion(generation uint32) kv.Version {
	return kv.Version(generation) << generationShift
}

// Revive starts a new generation of an arc from this peer's copy. Writes that
// the copy lacks are lost, and the old members stop when they hear of it.
func (h *Host) Revive(rev wire.Revival, done func(error)) {
	// An earlier recovery may have left no copy to survey, but only its descriptor.
	above := rev.Above
	for _, d := range h.newestIn(rev.Arc) {
		above = max(above, d.Generation)
	}
	// The step is by chance, so that two recoveries at once hardly ever tie.
	generation := above + 1 + h.env.Rand().Uint32N(256)
	source := h.holder(rev.Arc.First())
	if source != nil && (source.blank() || source.arc().Bits > rev.Arc.Bits || rev.Empty) {
		source = nil
	}
	if h.disk == nil || generation >= 1<<(63-generationShift) || source == nil && !rev.Empty ||
		slices.ContainsFunc(h.overlapping(rev.Arc), func(r *replica) bool { return r.desc.Generation > rev.Above || r.pauses > 0 }) {
		h.env.After(0, func() { done(errors.New("the arc has changed since it was surveyed: run the recovery again")) })
		return
	}
	proof := &wire.Descriptor{Arc: rev.Arc, Generation: generation, Members: wire.Members{{ID: 1, Peer: h.self, Life: h.life}}}
	hd := header{space: h.newSpace()}
	var made retries
	if source != nil {
		source.stop()
		source.applyAllWrites()
		hd, made = source.header, source.retries
		h.remove(source)
		h.mark(&marker{source.arc(), source.desc.Generation, source.id + 1, proof})
		// The rest of a wider copy belongs to arcs that are recovered elsewhere.
		for a := rev.Arc; a.Bits > source.arc().Bits; a = wire.ArcOf(a.Prefix, a.Bits-1) {
			h.trash.add(&trash{arc: wire.Arc{Prefix: a.Prefix ^ 1<<(64-a.Bits), Bits: a.Bits}, space: hd.space, setAside: true})
		}
	}
	for _, r := range h.overlapping(rev.Arc) {
		r.drop(proof, r.id+1)
	}
	h.begin(hd, rev.Arc, generation, func() { done(nil) }).retries = made
}

// applyAllWrites applies the log to its end, committed or not: any of it may
// have been acknowledged.
func (r *replica) applyAllWrites() {
	if !r.log.has(r.applied) {
		return // a snapshot has just overtaken the log
	}
	// A crash may leave only some of this on disk, which no voter may build on.
	r.retired = true
	for _, e := range r.log.after(r.applied.Index) {
		p := parseEntry(e)
		at := wire.Point{Index: e.GetIndex(), Term: e.GetTerm()}
		if p.kind == splitArc || p.kind == writeRecords && r.applyEntry(at, &p) != nil {
			return
		}
	}
}
