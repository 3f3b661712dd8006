package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

// sweeper removes the keys that nobody reads after their time. It works on one page of
// one arc at a time, and rests after each for as long as that took. So however many keys
// expire together, a writer waits for one page at most.
type sweeper struct {
	h *Host
	// queue holds the leaders with keys to remove. The first is at work.
	queue []*leader
}

// round queues the arcs that have come due.
func (s *sweeper) round() {
	idle := len(s.queue) == 0
	for l := range s.h.replicas.leaders() {
		if l.current && l.r.machine.SweepDue(l.r.now()) && !slices.Contains(s.queue, l) {
			s.queue = append(s.queue, l)
		}
	}
	if idle {
		s.sweepPage()
	}
}

func (s *sweeper) sweepPage() {
	s.queue = slices.DeleteFunc(s.queue, (*leader).resigned)
	if len(s.queue) == 0 {
		return
	}
	l, began := s.queue[0], s.h.env.Now()
	m := l.r.machine
	rest := func(bool) {
		s.h.env.After(min(s.h.env.Now()-began, timing.Heartbeat), func() {
			s.queue = s.queue[1:]
			if m.Sweeping() {
				s.queue = append(s.queue, l)
			}
			s.sweepPage()
		})
	}
	inBackground(s.h, m.Sweep(l.r.now()), func(commands []wire.Command, err error) {
		if err != nil {
			l.r.unreadable(err)
		}
		if len(commands) == 0 || l.resigned() {
			rest(false)
			return
		}
		l.writeOwn(commands, rest)
	})
}
