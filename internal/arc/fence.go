package arc

import (
	"slices"

	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/kv"
	"github.com/kringle/kringle/proc"
)

// A reader of the whole ring pins a view of each arc, and then checks that no arc has a
// new version. If so, all views were true at the moment between the two rounds. Safety
// rests on that check alone. A fence only helps it to pass on a busy ring, so it lives in
// the leader's memory, and may lapse at any time.

// maxFences bounds those of one leader.
const maxFences = 2 * maxPinSets

// fence keeps a leader from proposing writes.
type fence struct {
	id uint64
	// pin is the request for a view, until the writes that were on their way are applied.
	pin   *request
	timer proc.Timer
}

// acceptPin takes on a PinArc or a CheckArc.
func (l *leader) acceptPin(q *request) {
	switch {
	case q.Op.Kind == wire.CheckArc:
		l.checkArc(q)
	case !q.Op.Fences():
		l.h.pins.add(l.r, q)
	case len(l.fences) >= maxFences:
		l.h.server.decline(q, wire.Busy, l.h.self)
	default:
		f := &fence{id: q.Op.Pin.ID, pin: q}
		f.timer = l.h.env.After(q.Op.Pin.Fence, func() { l.lift(f) })
		l.fences = append(l.fences, f)
	}
}

// pinFenced makes the views that wait for the arc to come to rest.
func (l *leader) pinFenced() {
	if len(l.proposed) > 0 {
		return
	}
	for _, f := range l.fences {
		l.answerPin(f)
	}
}

func (l *leader) answerPin(f *fence) {
	q := f.pin
	f.pin = nil
	switch {
	case q == nil:
	case l.resigned():
		l.r.redirect(q, wire.Elsewhere)
	default:
		l.h.pins.add(l.r, q)
	}
}

func (l *leader) lift(f *fence) {
	f.timer.Stop()
	l.answerPin(f)
	l.fences = slices.DeleteFunc(l.fences, func(other *fence) bool { return other == f })
	l.r.schedule()
}

// checkArc waits for a linearizable read of the empty key, which no record has.
func (l *leader) checkArc(q *request) {
	answer := func(confirmed bool) {
		if !confirmed {
			l.r.redirect(q, wire.Elsewhere)
			return
		}
		l.r.decide(q, wire.Answer{Result: wire.Result{Result: kv.Result{Version: l.r.machine.Header().Version}}})
		for _, f := range slices.Clone(l.fences) {
			if f.id == q.Op.Pin.ID {
				l.lift(f)
			}
		}
	}
	read := &wire.Request{Op: wire.Op{Op: kv.Op{Kind: kv.Stat}}}
	l.reads = append(l.reads, &request{Request: read, position: q.position, arrived: q.arrived, own: answer})
}
