package machine

import (
	"maps"
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
)

// retryWindow is the number of entries after which a silent slot is forgotten.
const retryWindow = 1 << 16

// retries remembers the outcome of each slot's latest write, so that a repeat gets the
// same answer and has no effect. It is replicated state: all replicas must forget the
// same slots at the same entry.
type retries struct {
	slots map[slot]latest
	// horizon is the log index of the newest write that has been forgotten.
	horizon uint64

	// undo and committedHorizon restore what an entry that failed has changed.
	undo             []slotWrite
	committedHorizon uint64
}

type slot struct {
	session uint64
	number  uint16
}

// latest is a slot's last write. Its index is 0 if there was none.
type latest struct {
	seq, index uint64
	outcome    Outcome
}

type slotWrite struct {
	slot
	latest
}

// recall reports whether a write must not be made, and then what to answer.
func (r *retries) recall(s wire.Stamp) (o Outcome, repeated bool) {
	last, known := r.slots[slot{s.Session, s.Slot}]
	switch {
	case known && last.seq == s.Seq:
		return last.outcome, true
	case known && last.seq > s.Seq:
		return Outcome{Forgotten: true}, true
	case !known && s.Since < r.horizon:
		// An earlier try may be among the forgotten writes.
		return Outcome{Forgotten: true}, true
	}
	return Outcome{}, false
}

func (r *retries) remember(s wire.Stamp, index uint64, o Outcome, limit int) {
	if r.slots == nil {
		r.slots = map[slot]latest{}
	}
	key := slot{s.Session, s.Slot}
	r.undo = append(r.undo, slotWrite{key, r.slots[key]})
	r.slots[key] = latest{s.Seq, index, o}
	if len(r.slots) <= limit {
		return
	}
	// A quarter goes at once, so that this sort is rare.
	var indexes []uint64
	for _, last := range r.slots {
		indexes = append(indexes, last.index)
	}
	slices.Sort(indexes)
	r.forget(indexes[limit/4])
}

// age forgets the slots of sessions that have long been silent.
func (r *retries) age(index uint64) {
	if index%(retryWindow/16) == 0 && index > retryWindow {
		r.forget(index - retryWindow)
	}
}

func (r *retries) forget(upTo uint64) {
	for key, last := range r.slots {
		if last.index <= upTo {
			r.horizon = max(r.horizon, last.index)
			r.undo = append(r.undo, slotWrite{key, last})
			delete(r.slots, key)
		}
	}
}

// commit makes the changes so far final.
func (r *retries) commit() {
	r.undo = r.undo[:0]
	r.committedHorizon = r.horizon
}

// rollBack undoes the changes since the last commit.
func (r *retries) rollBack() {
	for _, w := range slices.Backward(r.undo) {
		if w.index == 0 {
			delete(r.slots, w.slot)
		} else {
			r.slots[w.slot] = w.latest
		}
	}
	r.undo = r.undo[:0]
	r.horizon = r.committedHorizon
}

func (r *retries) clone() retries {
	return retries{slots: maps.Clone(r.slots), horizon: r.horizon, committedHorizon: r.horizon}
}

func (w *slotWrite) Code(c *codec.Codec) {
	c.Fixed(&w.session)
	codec.Uint(c, &w.number)
	codec.Uint(c, &w.seq)
	codec.Uint(c, &w.index)
	codec.Uint(c, &w.outcome.Status)
	c.Flags(&w.outcome.Existed)
	codec.Uint(c, &w.outcome.Version)
	codec.Int(c, &w.outcome.Number)
}

// Code has no tags, because every commit of a busy arc writes all its slots.
func (r *retries) Code(c *codec.Codec) {
	codec.Uint(c, &r.horizon)
	list := make([]slotWrite, 0, len(r.slots))
	for key, last := range r.slots {
		list = append(list, slotWrite{key, last})
	}
	codec.List(c, &list, 1<<16)
	if !c.Reading() {
		return
	}
	r.slots = make(map[slot]latest, len(list))
	for _, w := range list {
		r.slots[w.slot] = w.latest
	}
	r.commit()
}
