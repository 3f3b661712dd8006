package arc

import (
	"maps"
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

// retries remembers the outcome of each slot's latest write, so that a repeat
// gets the same answer and has no effect. It is replicated state.
type retries struct {
	slots map[slot]outcome
	// horizon is the log index of the newest write that has been forgotten.
	horizon uint64
}

type slot struct {
	session uint64
	number  uint16
}

type outcome struct {
	seq, index uint64
	status     wire.Status
	existed    bool
	version    kv.Version
	number     int64
}

func (o outcome) result() wire.Result {
	return wire.Result{Status: o.status, Result: kv.Result{Existed: o.existed, Version: o.version, Number: o.number}}
}

// recall reports whether a write is not to be made, and then what to answer.
func (r *retries) recall(s wire.Stamp) (wire.Verdict, wire.Result, bool) {
	o, ok := r.slots[slot{s.Session, s.Slot}]
	switch {
	case ok && o.seq == s.Seq:
		return wire.Decided, o.result(), true
	case ok && o.seq > s.Seq, !ok && s.Since < r.horizon:
		return wire.TooOld, wire.Result{}, true
	}
	return wire.Decided, wire.Result{}, false
}

func (r *retries) remember(s wire.Stamp, index uint64, result *wire.Result, limit int) {
	if r.slots == nil {
		r.slots = map[slot]outcome{}
	}
	r.slots[slot{s.Session, s.Slot}] = outcome{s.Seq, index, result.Status, result.Existed, result.Version, result.Number}
	if len(r.slots) > limit {
		var indexes []uint64
		for _, o := range r.slots {
			indexes = append(indexes, o.index)
		}
		slices.Sort(indexes)
		r.forget(indexes[limit/4])
	}
}

// age forgets the slots of sessions that have long been silent.
func (r *retries) age(index uint64) {
	const window = 1 << 16
	if index%(window/16) == 0 && index > window {
		r.forget(index - window)
	}
}

func (r *retries) forget(upTo uint64) {
	maps.DeleteFunc(r.slots, func(_ slot, o outcome) bool {
		if o.index <= upTo {
			r.horizon = max(r.horizon, o.index)
		}
		return o.index <= upTo
	})
}

func (r *retries) clone() retries { return retries{maps.Clone(r.slots), r.horizon} }

type slotOutcome struct {
	slot
	outcome
}

func (e *slotOutcome) Code(c *codec.Codec) {
	c.Fixed(&e.session)
	codec.Uint(c, &e.slot.number)
	codec.Uint(c, &e.seq)
	codec.Uint(c, &e.index)
	codec.Uint(c, &e.status)
	c.Flags(&e.existed)
	codec.Uint(c, &e.version)
	codec.Int(c, &e.outcome.number)
}

func (r *retries) Code(c *codec.Codec) {
	codec.Uint(c, &r.horizon)
	list := make([]slotOutcome, 0, len(r.slots))
	for s, o := range r.slots {
		list = append(list, slotOutcome{s, o})
	}
	if codec.List(c, &list, 1<<16); c.Reading() {
		r.slots = make(map[slot]outcome, len(list))
		for _, e := range list {
			r.slots[e.slot] = e.outcome
		}
	}
}
