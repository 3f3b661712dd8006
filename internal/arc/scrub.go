package arc

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/kringle/kringle/internal/codec"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/store"
)

// scrub is a comparison of the replicas' records at one log index.
type scrub struct {
	index   uint64
	running bool
	sums    map[uint64]uint64 // by replica ID
}

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errDiverged = errors.New("its records differ from those of a majority")
)

// scrubNext scrubs, when it is time, the arc that this peer has led longest without.
func (h *Host) scrubNext() {
	if h.env.Now() < h.scrubAt {
		return
	}
	h.scrubAt = h.env.Now() + h.config.ScrubEvery
	var next *replica
	for _, r := range h.replicas {
		if r.lead != nil && r.settled && (next == nil || r.scrubbedAt < next.scrubbedAt) {
			next = r
		}
	}
	if next != nil {
		next.lead.proposeScrub()
	}
}

func (l *leadership) proposeScrub() {
	if l.scrubbing || l.splitting || l.scrub != nil && l.scrub.running {
		return
	}
	l.scrubbing = l.node.Propose(codec.Append(nil, &proposal{kind: scrubArc})) == nil
	l.stir()
	l.touch()
}

// beginScrub reads every record, off the event loop. That also measures the arc.
func (r *replica) beginScrub() {
	if r.lead != nil {
		r.lead.scrubbing = false
	}
	if r.node == nil || r.scrub != nil && r.scrub.running {
		return
	}
	s := r.scrubAt(r.applied.Index)
	if s == nil {
		return
	}
	s.running, r.scrubbedAt = true, r.h.env.Now()
	view, before := r.h.state.View(), r.header
	var sum uint64
	var size int64
	var err error
	r.h.disk.Background(func() {
		defer view.Close()
		err = before.space.walk(view, before.desc.Arc, name{pos: before.desc.Arc.First()}, store.Whole, func(n name, v store.Value) bool {
			sum = sum*0x100000001b3 + uint64(crc32.Update(crc32.Checksum(n.appendTo(nil), castagnoli), castagnoli, v.Data))
			size += weight(n, v.Size)
			return true
		})
	}, func() {
		if s.running = false; r.scrub != s || r.node == nil {
			return
		}
		r.blind -= before.blind
		r.changed()
		if err != nil {
			r.damaged(err)
			return
		}
		r.counted += size - before.counted
		r.others(func(m wire.Member) {
			r.h.env.Send(m.Peer, &wire.Digest{Envelope: r.envelope(m), Index: s.index, Sum: sum})
		})
		r.compareDigest(r.id, s.index, sum)
	})
}

// scrubAt returns the scrub at an index, or nil if another has its place.
func (r *replica) scrubAt(index uint64) *scrub {
	if r.scrub == nil || r.scrub.index < index && !r.scrub.running {
		r.scrub = &scrub{index: index, sums: map[uint64]uint64{}}
	}
	if r.scrub.index != index {
		return nil
	}
	return r.scrub
}

func (r *replica) compareDigest(from, index, sum uint64) {
	s := r.scrubAt(index)
	if s == nil {
		return
	}
	s.sums[from] = sum
	own, done := s.sums[r.id]
	outvoted := func(by wire.Member) bool {
		theirs, ok := s.sums[by.ID]
		return ok && theirs != own && r.desc.Members.Majority(func(m wire.Member) bool {
			sum, ok := s.sums[m.ID]
			return ok && sum == theirs
		})
	}
	if done && slices.ContainsFunc(r.desc.Members, outvoted) {
		r.retire(errDiverged)
	}
}

// damaged deals with a record that cannot be read, and reports whether another
// replica will serve it. This one retires only if the rest are a majority.
func (r *replica) damaged(cause error) bool {
	if r.node == nil || !errors.Is(cause, store.ErrDamaged) {
		r.h.config.Logger.Error("could not read a record", "arc", r.arc().String(), "error", cause)
		return len(r.desc.Members) > 1
	}
	if r.desc.Members.Majority(func(m wire.Member) bool {
		return m.ID != r.id && !r.h.peers.down(m.Peer) && (r.lead == nil || r.lead.live(m))
	}) {
		r.retire(cause)
		return true
	}
	r.h.config.Logger.Error("a record is damaged, and the arc cannot spare this replica: put or remove the key again", "arc", r.arc().String())
	if l := r.lead; l != nil && !l.handingOver {
		lay := l.survey()
		l.touch()
		return l.handOver(&lay, l.live)
	}
	return len(r.desc.Members) > 1
}
