package arc

import (
	"errors"
	"slices"

	"github.com/kringle/kringle/internal/arc/placement"
	"github.com/kringle/kringle/internal/wire"
)

// scrub is a comparison of the replicas' records at one log index.
type scrub struct {
	index   uint64
	running bool
	sums    map[uint64]uint64 // by replica ID
}

var errDiverged = errors.New("its records differ from those of a majority")

func (l *leader) proposeScrub() {
	if l.scrubbing || l.splitting || l.r.scrub != nil && l.r.scrub.running {
		return
	}
	l.scrubbing = l.propose(&wire.Entry{Scrub: true})
}

// beginScrub reads every record, as of the entry that was just applied.
func (r *replica) beginScrub() {
	s := r.scrubAt(r.applied.Index)
	if r.node == nil || s == nil {
		return
	}
	s.running, r.scrubbedAt = true, r.h.env.Now()
	inBackground(r.h, r.machine.Checksum(), func(sum uint64, err error) {
		s.running = false
		if r.scrub != s || r.node == nil {
			return
		}
		if err != nil {
			r.unreadable(err)
			return
		}
		for m := range r.others() {
			r.send(m, &wire.Digest{Index: s.index, Sum: sum})
		}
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

// compareDigest retires the replica only if a majority agrees on another sum. Of two
// that differ, nobody can tell which is right.
func (r *replica) compareDigest(from, index, sum uint64) {
	s := r.scrubAt(index)
	if s == nil {
		return
	}
	s.sums[from] = sum
	own, done := s.sums[r.id]
	outvotes := func(other wire.Member) bool {
		theirs, ok := s.sums[other.ID]
		return ok && theirs != own && r.desc.Members.Majority(func(m wire.Member) bool {
			sum, ok := s.sums[m.ID]
			return ok && sum == theirs
		})
	}
	if done && slices.ContainsFunc(r.desc.Members, outvotes) {
		r.retire(errDiverged)
	}
}

// unreadable deals with a record that cannot be read, and reports whether another
// replica will serve it. This one retires only if the rest are a majority.
func (r *replica) unreadable(cause error) (elsewhere bool) {
	log := r.h.config.Logger.With("arc", r.arc().String())
	if r.node == nil || !valueDamaged(cause) {
		log.Error("could not read a record", "error", cause)
		return len(r.desc.Members) > 1
	}
	dispensable := r.desc.Members.Majority(func(m wire.Member) bool {
		return m.ID != r.id && r.h.health.Up(m) && (r.lead == nil || r.lead.live(m))
	})
	if dispensable {
		r.retire(cause)
		return true
	}
	log.Error("a record is damaged, and the arc cannot spare this replica: put or remove the key again")
	l := r.lead
	if l == nil || l.handingOver {
		return len(r.desc.Members) > 1
	}
	heir := l.group().Heir(placement.Member.Live)
	if heir != 0 {
		l.handOver(heir)
	}
	return heir != 0
}
