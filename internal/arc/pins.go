package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
)

const (
	// maxPinSets bounds the readers for which a peer keeps views. Those that may not write
	// get only a part of that, so that they cannot keep a member from its backup.
	maxPinSets      = 16
	maxUnfencedSets = 4
	maxPinnedReads  = 64
	// fullPinFor is how long views may keep removals from freeing a disk that was full already.
	fullPinFor = 10 * time.Minute
)

// pins holds the views of this peer's arcs that exports read. A view stays here whatever
// becomes of its replica, and keeps the store from freeing what is replaced meanwhile.
type pins struct {
	sets    []*pinSet
	reading int
}

// pinSet is the views that have one ID.
type pinSet struct {
	id              uint64
	views           []*machine.Pinned
	madeAt, heardAt time.Duration
	// room is what the disk had at first.
	room int64
	// reading counts the reads off the event loop, for which the views must stay open.
	reading int
	ended   bool
}

func (p *pins) find(id uint64) *pinSet {
	if i := slices.IndexFunc(p.sets, func(s *pinSet) bool { return s.id == id }); i >= 0 {
		return p.sets[i]
	}
	return nil
}

func (s *pinSet) view(a wire.Arc) *machine.Pinned {
	if i := slices.IndexFunc(s.views, func(v *machine.Pinned) bool { return v.Arc == a }); i >= 0 {
		return s.views[i]
	}
	return nil
}

// add answers a PinArc. A repeat gets the view that the first has made.
func (p *pins) add(r *replica, q *request) {
	h, s := r.h, p.find(q.Op.Pin.ID)
	if s == nil {
		if len(p.sets) >= maxPinSets || len(p.sets) >= maxUnfencedSets && !q.Op.Fences() {
			h.server.decline(q, wire.Busy, h.self)
			return
		}
		s = &pinSet{id: q.Op.Pin.ID, madeAt: h.env.Now(), heardAt: h.env.Now(), room: h.disk.Room()}
		p.sets = append(p.sets, s)
		p.watch(h, s)
	}
	view := s.view(r.arc())
	if view == nil {
		view = r.machine.Pin(r.now())
		s.views = append(s.views, view)
	}
	r.decide(q, wire.Answer{Result: wire.Result{Result: kv.Result{Version: view.Version}, Holder: h.self}})
}

// watch ends a set whose reader has gone, or that is about to cost writers their room.
func (p *pins) watch(h *Host, s *pinSet) {
	h.env.After(timing.Round, func() {
		now := h.env.Now()
		switch {
		case s.ended:
		case now-s.heardAt > wire.PinLease, h.disk.Room() < s.room/4, h.disk.Full() && now-s.madeAt > fullPinFor:
			p.end(s)
		default:
			p.watch(h, s)
		}
	})
}

func (p *pins) end(s *pinSet) {
	p.sets = slices.DeleteFunc(p.sets, func(other *pinSet) bool { return other == s })
	s.ended = true
	s.closeIfDone()
}

func (s *pinSet) closeIfDone() {
	if !s.ended || s.reading > 0 {
		return
	}
	for _, view := range s.views {
		view.Close()
	}
	s.views = nil
}

// serve answers an operation that is meant for the holder of a view.
func (p *pins) serve(h *Host, q *request) {
	s := p.find(q.Op.Pin.ID)
	if s == nil {
		h.server.decline(q, wire.Aborted, h.self)
		return
	}
	s.heardAt = h.env.Now()
	switch view := s.view(q.Op.Pin.Arc); {
	case q.Op.Kind == wire.KeepPins:
		h.server.answer(q, &wire.Answer{})
	case q.Op.Kind == wire.Unpin:
		p.end(s)
		h.server.answer(q, &wire.Answer{})
	case view == nil || view.Version != q.Op.Pin.Version || !view.Arc.Contains(q.position):
		h.server.decline(q, wire.Aborted, h.self)
	case p.reading >= maxPinnedReads:
		h.server.decline(q, wire.Busy, h.self)
	default:
		p.read(h, s, view, q)
	}
}

func (p *pins) read(h *Host, s *pinSet, view *machine.Pinned, q *request) {
	var result wire.Result
	var err error
	p.reading++
	s.reading++
	h.disk.Background(func() { result, err = view.Read(&q.Op) }, func() {
		p.reading--
		s.reading--
		s.closeIfDone()
		if err != nil {
			h.server.decline(q, h.pinUnreadable(view, err), h.self)
			return
		}
		h.server.answer(q, &wire.Answer{Result: result})
	})
}

// pinUnreadable has a damaged replica replaced, so that the next export finds a sound one.
func (h *Host) pinUnreadable(view *machine.Pinned, err error) wire.Status {
	r := h.replicas.holder(view.Arc.First())
	switch {
	case r == nil || r.machine.Region() != view.Region || r.unreadable(err):
		return wire.Aborted
	case valueDamaged(err):
		return wire.Damaged
	}
	return wire.Busy
}
