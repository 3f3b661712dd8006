package synchronizer

import (
	"time"

	"github.com/kringle/kringle/coord"
	"github.com/kringle/kringle/guid"
)

// Start is the kind of message that sets clocks to zero. Round is the tick that
// opens then.
const Start = "start"

// Late is the outcome that reports a broken bound: a message from ID came after
// its tick, Round, had closed. The algorithm's result is then void.
const Late = "late"

// MaxDrift is the most that ABD can make up for.
const MaxDrift = 0.1

// ABD is the synchronizer for asynchronous bounded-delay networks. One initiator
// floods a start message, so neighbours start less than δ apart. A message takes
// less than δ more, so ticks 2δ apart need no other message.
//
// Clocks that drift need some slack. Ticks are then 2.5δ apart, and before the
// slack is used up all processes pause and the initiator floods start again.
type ABD struct {
	Job
	// Drift bounds the error of a clock's rate, as a fraction up to MaxDrift.
	Drift float64

	first  int // the tick that the latest start opened
	origin time.Duration
}

// ABDSchedule returns the length of a tick and how many ticks one start serves.
func ABDSchedule(delay time.Duration, drift float64, ticks int) (period time.Duration, span int) {
	if drift == 0 {
		return 2 * delay, ticks
	}
	// In k ticks two clocks part by 2·drift·k·2.5δ, which must stay within δ/2.
	return delay * 5 / 2, max(1, int(min(MaxDrift/drift, float64(ticks))))
}

// Start implements coord.Process.
func (s *ABD) Start() {
	if s.Initiator {
		s.restart(1)
	}
}

// Receive implements coord.Process.
func (s *ABD) Receive(from guid.ID, m coord.Message) {
	if m.Tick > 0 {
		s.keepIfInTime(from, m)
	} else if m.Round > s.first {
		s.restart(m.Round)
	}
}

func (j *Job) keepIfInTime(from guid.ID, m coord.Message) {
	if m.Tick <= j.closed {
		j.Report(coord.Outcome{Kind: Late, ID: from, Round: m.Tick})
	} else {
		j.keep(from, m)
	}
}

func (s *ABD) restart(tick int) {
	running := s.closed < s.tick
	s.first, s.origin = tick, s.Now()
	s.SendAll(s.Neighbours(), coord.Message{Kind: Start, Round: tick})
	if !running {
		s.runTick()
	}
}

func (s *ABD) runTick() {
	if !s.open() {
		return
	}
	period, span := ABDSchedule(s.Delay, s.Drift, s.Ticks)
	done := s.tick - s.first + 1
	// Counted from the origin, so that late timers do not add up.
	s.After(s.origin+time.Duration(done)*period-s.Now(), func() {
		s.close()
		if s.tick-s.first+1 < span || s.tick == s.Ticks {
			s.runTick()
		} else if s.Initiator {
			// The farthest process started D·δ later, and its clock may be slow.
			pause := time.Duration(s.Graph.Diameter()+1) * s.Delay * 5 / 4
			s.After(pause, func() { s.restart(s.tick + 1) })
		}
	})
}
