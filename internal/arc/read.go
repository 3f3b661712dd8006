package arc

import (
	"cmp"
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/kringle/kringle/internal/arc/machine"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/proc"
)

const (
	// maxSlowReads bounds the reads that run off the event loop. More wait for their turn.
	maxSlowReads = 16
	// maxWaiters bounds the reads that wait for news of one arc.
	maxWaiters = 4096
)

// readBatch is reads that wait for a majority to confirm the leader, and then for the
// commit index of that moment to be applied. No clock bears on that.
type readBatch struct {
	seq, index uint64
	reads      []*request
}

func (l *leader) askAboutReads() {
	if len(l.reads) == 0 || !l.mayAsk() {
		return
	}
	l.askRaft()
	l.confirming = append(l.confirming, readBatch{seq: l.readSeq, reads: l.reads})
	l.reads = nil
}

// askRaft asks for a majority's word that this replica still leads.
func (l *leader) askRaft() {
	l.readSeq++
	l.r.node.ReadIndex(binary.BigEndian.AppendUint64(nil, l.readSeq))
}

func (l *leader) confirmReads(states []raft.ReadState) {
	r := l.r
	for _, s := range states {
		l.h.pace.releaseReaders()
		// An answer holds for all earlier reads too.
		seq := binary.BigEndian.Uint64(s.RequestCtx)
		for i := range l.confirming {
			if b := &l.confirming[i]; b.index == 0 && b.seq <= seq {
				b.index = s.Index
			}
		}
	}
	// A split ends the leadership, so the arc is still the one that was asked.
	for !l.resigned() && len(l.confirming) > 0 && l.confirming[0].index != 0 && l.confirming[0].index <= r.applied.Index {
		reads, now := l.confirming[0].reads, r.now()
		l.confirming[0].reads = nil
		l.confirming = l.confirming[1:]
		for _, q := range reads {
			r.read(q, now)
		}
	}
}

// mayRead reports that a read which was confirmed earlier can still be finished here.
func (r *replica) mayRead(q *request) bool { return r.lead != nil || q.Op.AnyReplica() && !r.closed }

// read answers from the applied state.
func (r *replica) read(q *request, now wire.Time) {
	if !r.mayRead(q) {
		r.redirect(q, wire.Elsewhere)
		return
	}
	if w := q.Op.Watch; w != nil {
		if r.lead.audience.lapsing {
			r.redirect(q, wire.Elsewhere)
			return
		}
		r.lead.noteUse(q.Op.Table, w.Follow)
	}
	reading, err := r.machine.Read(&q.Op, q.position, now)
	r.continueRead(q, &reading, err)
}

func (r *replica) continueRead(q *request, reading *machine.Reading, err error) {
	switch {
	case err != nil:
		r.readFailed(q, err)
	case reading.Slow != nil && !r.mayRead(q):
		r.redirect(q, wire.Elsewhere)
	case reading.Slow != nil:
		r.h.server.readSlowly(r, q, reading.Slow)
	case reading.Next == nil && len(reading.First) == 0:
		r.decide(q, wire.Answer{Result: reading.Result})
	case r.lead == nil:
		r.redirect(q, wire.Elsewhere)
	case reading.Next != nil:
		r.lead.wait(q, reading)
	default:
		r.commitThenAnswer(q, *reading)
	}
}

func (r *replica) commitThenAnswer(q *request, reading machine.Reading) {
	r.lead.writeOwn(reading.First, func(applied bool) {
		switch {
		case !applied:
			r.redirect(q, wire.Elsewhere)
		case reading.Again:
			r.read(q, r.now())
		default:
			r.decide(q, wire.Answer{Result: reading.Result})
		}
	})
}

// readFailed sends a read to another replica, if there is one.
func (r *replica) readFailed(q *request, err error) {
	switch {
	case r.unreadable(err):
		r.redirect(q, wire.Elsewhere)
	case valueDamaged(err):
		r.h.server.decline(q, wire.Damaged, r.h.self)
	default:
		r.h.server.decline(q, wire.Busy, r.h.self)
	}
}

type queuedRead struct {
	r *replica
	q *request
}

func (s *server) readSlowly(r *replica, q *request, start func() machine.Job[machine.Reading]) {
	if s.slowReads == maxSlowReads {
		s.slowQueue = append(s.slowQueue, queuedRead{r, q})
		return
	}
	s.slowReads++
	inBackground(s.h, start(), func(reading machine.Reading, err error) {
		s.slowReads--
		r.continueRead(q, &reading, err)
		for len(s.slowQueue) > 0 && s.slowReads < maxSlowReads {
			next := s.slowQueue[0]
			s.slowQueue[0] = queuedRead{}
			s.slowQueue = s.slowQueue[1:]
			next.r.read(next.q, next.r.now())
		}
	})
}

// waiter is a read that waits for news.
type waiter struct {
	*request
	reading machine.Reading
	timer   proc.Timer
}

func (l *leader) wait(q *request, reading *machine.Reading) {
	if len(l.waiters) >= maxWaiters {
		l.h.server.decline(q, wire.Busy, l.h.self)
		return
	}
	w := &waiter{request: q, reading: *reading}
	l.waiters = append(l.waiters, w)
	// A read may ask for a shorter wait with its TTL.
	w.timer = l.h.env.After(min(cmp.Or(q.Op.TTL, timing.NewsWait), timing.NewsWait), func() {
		l.waiters = slices.DeleteFunc(l.waiters, func(other *waiter) bool { return other == w })
		l.r.decide(q, wire.Answer{Result: w.reading.Result})
	})
}

func (l *leader) wakeWaiters() {
	if len(l.waiters) == 0 {
		return
	}
	r, now := l.r, l.r.now()
	var woken []*waiter
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
		reading, err := r.machine.Read(w.reading.Next, w.position, now)
		if err != nil {
			return false // Its time-out answers it.
		}
		w.reading = reading
		if reading.Next == nil {
			woken = append(woken, w)
		}
		return reading.Next == nil
	})
	for _, w := range woken {
		w.timer.Stop()
		r.continueRead(w.request, &w.reading, nil)
	}
}
