package arc

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/codec/field"
	"github.com/kringle/kringle/store"
)

// A member of an arc is bound to a life of its peer's disk. A new life begins whenever the
// disk may have forgotten something that it had synced. The replicas of earlier lives then
// retire, because a voter that has forgotten its vote or its entries can undo a commit.
//
// The disk tells of the losses that it can see. Only other peers can see a rollback.

// savedLife is the life that goes with one life of the disk.
type savedLife struct{ disk, own uint64 }

func (s *savedLife) Code(c *codec.Codec) { field.Code(c, s) }

func (s *savedLife) Fields(c *codec.Codec) {
	field.Fixed(c, 1, &s.disk)
	field.Fixed(c, 2, &s.own)
}

// loadLife reports whether the disk may have lost keys since the last start.
func (h *Host) loadLife() (forgetful bool, err error) {
	v, err := h.state.Get(lifeKey, store.Whole)
	if err != nil {
		return false, err
	}
	var saved savedLife
	if codec.Decode(v.Data, &saved) == nil && saved.disk == h.disk.Life() {
		h.life = saved.own
		return false, nil
	}
	h.setLife(h.disk.Life())
	return true, nil
}

func (h *Host) setLife(life uint64) {
	h.life = life
	h.state.save(lifeKey, &savedLife{h.disk.Life(), life})
}

// rolledBack begins a new life, because a peer has seen writes that this disk lacks.
func (h *Host) rolledBack(by guid.ID) {
	h.config.Logger.Error("this peer's folder has gone back in time, as after a restored backup or snapshot: "+
		"its replicas retire, and will be copied again from the others", "noticed_by", by.Short())
	h.setLife(h.env.Rand().Uint64() | 1)
	for r := range h.replicas.all() {
		r.giveUpVote()
	}
	h.journal.Begin()
}
