package arc

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/store"
)

// saveAfter is how long applied state may stay out of Badger. The log has it.
const saveAfter = time.Second

// shared is the part of a replica's header that a snapshot carries.
type shared struct {
	desc    *wire.Descriptor
	applied wire.Point // index 0 while the replica is blank
	version kv.Version // of the latest change
	// careful says that the arc has held a record that an overwrite must clean up
	// after. Until then a plain put need not read what it replaces.
	careful bool
	// The arc's size lies between counted and counted+blind, because puts that
	// read nothing may have replaced something.
	counted, blind int64
}

func (s *shared) Code(c *codec.Codec) {
	codec.Optional(c, &s.desc)
	c.Require(s.desc != nil)
	s.applied.Code(c)
	codec.Uint(c, &s.version)
	c.Flags(&s.careful)
	codec.Int(c, &s.counted)
	codec.Int(c, &s.blind)
}

// header is what a replica keeps in the state, in the same commits as its records.
type header struct {
	shared
	id, life uint64
	space    space
	// retired replicas keep their data, for stale reads and recovery, but never
	// take part in Raft again.
	retired bool
}

func (h *header) Code(c *codec.Codec) {
	h.shared.Code(c)
	codec.Uint(c, &h.id)
	c.Fixed(&h.life)
	codec.Uint(c, &h.space)
	c.Flags(&h.retired)
}

// changed makes the next commit write the replica's header.
func (r *replica) changed() {
	if !r.unsaved {
		r.unsaved = true
		r.h.unsaved = append(r.h.unsaved, r)
		r.h.state.Reserve(1024 + min(store.SmallSize, 48*len(r.retries.slots)))
		r.h.saveSoon()
	}
}

func (h *Host) saveSoon() {
	if h.saveTimer == nil {
		h.saveTimer = h.env.After(saveAfter, func() { h.commit(nil) })
	}
}

// commitIfRipe may be called only between two log entries, where every header
// agrees with its records.
func (h *Host) commitIfRipe() {
	if h.state.Ripe() {
		h.commit(nil)
	}
}

// commit writes all applied state, and calls done, if any, once that is safe.
func (h *Host) commit(done func()) {
	for _, r := range h.unsaved {
		if r.unsaved = false; !r.closed {
			h.state.Put(arcKey(headerTag, r.arc()), codec.Append(nil, &r.header))
			h.state.Put(arcKey(retriesTag, r.arc()), codec.Append(nil, &r.retries))
		}
	}
	h.unsaved = nil
	if h.saveTimer != nil {
		h.saveTimer.Stop()
		h.saveTimer = nil
	}
	h.state.Commit(func() {
		if done != nil {
			done()
		}
		h.journal.release()
	})
}

// add makes a replica that is not yet running.
func (h *Host) add(hd header) *replica {
	r := &replica{h: h, header: hd, members: hd.desc.Members}
	r.history.floor = hd.version
	h.replicas = slices.Insert(h.replicas, h.index(r.arc().First()), r)
	return r
}

// remove forgets a replica, but not its records.
func (h *Host) remove(r *replica) {
	r.stop()
	r.closed = true
	r.abandonSnapshot()
	h.journal.retained -= r.log.bytes
	h.replicas = slices.DeleteFunc(h.replicas, func(other *replica) bool { return other == r })
	h.state.Delete(arcKey(headerTag, r.arc()))
	h.state.Delete(arcKey(retriesTag, r.arc()))
	h.saveSoon()
}

func (h *Host) newSpace() space {
	h.nextSpace++
	return h.nextSpace
}

// loadAll decodes every value whose key has the tag.
func loadAll[T any, P codec.Pointer[T]](view store.View, tag byte) (all []*T, err error) {
	scanErr := view.Scan(string(tag), string(tag+1), store.Whole, func(_ string, v store.Value) bool {
		all = append(all, new(T))
		err = codec.Decode(v.Data, P(all[len(all)-1]))
		return err == nil
	})
	return all, errors.Join(err, scanErr)
}

// load resumes what the disk holds.
func (h *Host) load() error {
	view := h.state.View()
	defer view.Close()
	headers, err1 := loadAll[header](view, headerTag)
	markers, err2 := loadAll[marker](view, markerTag)
	heap, err3 := loadAll[trash](view, trashTag)
	logs, err4 := replay(h.disk.Replay())
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return fmt.Errorf("read this peer's replicas: %w; move the data folder away and join the ring again", err)
	}
	h.markers, h.trash.heap = markers, heap
	for _, m := range markers {
		h.directory.add(m.proof)
	}
	for _, t := range heap {
		h.nextSpace = max(h.nextSpace, t.space)
	}
	for _, hd := range headers {
		h.nextSpace = max(h.nextSpace, hd.space)
		r := h.add(*hd)
		if log := logs[r.logName()]; log != nil {
			r.log = log.detached()
			h.journal.retained += r.log.bytes
		}
		v, err := h.state.Get(arcKey(retriesTag, r.arc()), store.Whole)
		whole := err == nil && codec.Decode(v.Data, &r.retries) == nil && r.log.base.Index <= r.applied.Index && !r.log.gap
		if r.life != h.life {
			r.retired = true
		} else if !whole {
			r.retire(store.ErrDamaged)
		}
	}
	h.each((*replica).start)
	h.journal.beginCheckpoint(false)
	h.trash.clean()
	return nil
}
