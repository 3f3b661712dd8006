package overlay

import (
	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

// Upcalls are told of the messages of RouteLetter. Like App's methods, theirs never
// run inside a call to the overlay.
type Upcalls interface {
	// Forward runs before a letter goes on to next. It returns the key and the
	// letter to go on with, or a nil letter to stop here.
	Forward(key, origin, next guid.ID, m *wire.Letter) (guid.ID, *wire.Letter)
	// Deliver runs at the root, and reports whether the letter's process runs there.
	Deliver(key, origin guid.ID, m *wire.Letter) bool
}

// RouteLetter is Route with an up-call at each hop. done learns where the letter
// ended and how, or gets a zero peer if no answer came in ten seconds.
func (o *Overlay) RouteLetter(key guid.ID, m *wire.Letter, done func(guid.ID, wire.Ending)) {
	o.request(wire.Route{Key: key, Purpose: wire.RouteLetter, Payload: m}, func(peer guid.ID, answer *wire.Arrived) {
		if answer == nil {
			answer = &wire.Arrived{}
		}
		done(peer, answer.Ending)
	})
}

// offer shows a letter to the application, once, before it goes on.
func (o *Overlay) offer(f *flight) {
	next := f.next
	f.offered = true
	f.next = guid.ID{}
	o.later(func() {
		m := &f.route
		letter, _ := m.Payload.(*wire.Letter)
		if letter != nil && o.cfg.Upcalls != nil {
			m.Key, letter = o.cfg.Upcalls.Forward(m.Key, m.Origin, next, letter)
		}
		if letter == nil {
			delete(o.flights, m.Seq)
			o.answer(m.Origin, &wire.Arrived{Request: m.Request, Ending: wire.Stopped})
			return
		}
		m.Payload = letter
		o.forward(f)
	})
}

// deliverLetter answers only after the up-call, so the origin knows that it has run.
func (o *Overlay) deliverLetter(m wire.Route, answer *wire.Arrived) {
	o.later(func() {
		letter, _ := m.Payload.(*wire.Letter)
		if letter == nil || o.cfg.Upcalls == nil || !o.cfg.Upcalls.Deliver(m.Key, m.Origin, letter) {
			answer.Ending = wire.Unclaimed
		}
		o.answer(m.Origin, answer)
	})
}
