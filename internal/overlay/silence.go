package overlay

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
	"github.com/kringle/kringle/routing"
)

// A verdict of death takes seconds, so that it outlasts pauses and lost packets. Under
// churn that is too long for a dead peer's keys to wait, and silence is far more often a
// death than a pause. So there a suspect yields its keys as soon as two peers have found
// it silent: one bad link cannot explain that. The verdict itself comes no sooner.

// churnSlack is how late an answer may be under churn, beyond its round trip and jitter.
const churnSlack = 30 * time.Millisecond

// hurries reports whether this peer goes around silent peers early.
func (o *Overlay) hurries() bool {
	return o.churning() && o.net.Now() >= o.patientUntil && (o.phase == greeting || !o.whole())
}

// hopTimeout is how long a next hop has to acknowledge a message.
func (o *Overlay) hopTimeout(peer guid.ID) time.Duration {
	usual := o.timeout(peer)
	if !o.hurries() || !o.net.Connected(peer) {
		return usual
	}
	rtt := o.rtt(peer)
	if rtt == routing.Unmeasured {
		rtt = o.typicalRTT() * 3 / 2
	}
	if rtt == 0 {
		return usual
	}
	return min(usual, rtt+rtt/4+churnSlack)
}

// expectAnswer has a new probe count as overdue once a hop would have timed out.
func (o *Overlay) expectAnswer(peer guid.ID, p *probe) {
	if o.hurries() {
		o.net.After(o.hopTimeout(peer), func() { o.markOverdue(peer, p) })
	}
}

// beatDue returns the time that is left until a member's next heartbeat is late.
func (o *Overlay) beatDue(peer guid.ID) time.Duration {
	m := o.member(peer)
	if m == nil {
		return 0
	}
	return o.cfg.Heartbeat + churnSlack + 4*m.jitter - o.since(m.heard)
}

// markOverdue notes this peer's own finding that another is silent, and tells the two
// peers that would take over its keys.
func (o *Overlay) markOverdue(peer guid.ID, p *probe) {
	if o.probes[peer] != p || p.overdue || !o.hurries() || o.outside() {
		return
	}
	if wait := o.beatDue(peer); wait > 0 && o.watches(peer) {
		o.net.After(wait, func() { o.markOverdue(peer, p) })
		return
	}
	p.overdue = true
	for _, heir := range o.heirs(peer) {
		o.net.Send(heir, &wire.Silent{Peer: peer})
	}
	o.progress()
}

// watches reports whether peer sends its heartbeats here.
func (o *Overlay) watches(peer guid.ID) bool { return slices.Contains(o.pulse.watched[:], peer) }

// heirs returns the nearest members on either side of peer that are not silent themselves.
func (o *Overlay) heirs(peer guid.ID) []guid.ID {
	if !o.leafs.Covers(peer) {
		return nil
	}
	others := slices.DeleteFunc(append(o.LeafSet(), o.self), func(id guid.ID) bool {
		p := o.probes[id]
		return id == peer || p != nil && p.overdue
	})
	clockwise := func(a, b guid.ID) int { return a.Sub(peer).Compare(b.Sub(peer)) }
	heirs := slices.Compact([]guid.ID{slices.MinFunc(others, clockwise), slices.MaxFunc(others, clockwise)})
	return slices.DeleteFunc(heirs, func(id guid.ID) bool { return id == o.self })
}

func (o *Overlay) onSilent(from guid.ID, m *wire.Silent) {
	if !o.hurries() || from == m.Peer {
		return
	}
	p := o.probes[m.Peer]
	if !m.Answer && (p != nil && p.overdue || o.justLost(m.Peer)) {
		o.net.Send(from, &wire.Silent{Peer: m.Peer, Answer: true})
	}
	if p == nil && !m.Answer {
		p = o.check(m.Peer)
	}
	if p == nil {
		return
	}
	p.seconded = true
	if o.watches(m.Peer) {
		o.markOverdue(m.Peer, p) // A missing heartbeat is as good as a missing answer.
	}
	o.progress()
}

// yields reports whether a suspect's keys go to the next peer already.
func (o *Overlay) yields(peer guid.ID) bool {
	p := o.probes[peer]
	return p != nil && p.overdue && p.seconded
}

// endSilence follows a sign of life from a suspect. If that had yielded its keys, then
// peers pause here or links stall together, and silence says too little.
func (o *Overlay) endSilence(p *probe) {
	if p.overdue && p.seconded {
		o.patientUntil = o.net.Now() + churnLasts*o.cfg.Heartbeat
	}
	p.overdue, p.seconded = false, false
}

// greetedEnough reports whether a joiner may answer for keys while greetings are still
// out. Under churn one of those is nearly always to a dead peer. Its ring neighbours must
// know of it, and three quarters of a leaf set, so that it has a member in common with
// any joiner beside it.
func (o *Overlay) greetedEnough() bool {
	if !o.hurries() || 4*o.leafs.Len() < 3*o.cfg.LeafSet {
		return false
	}
	first, last := o.leafs.Span()
	if first == o.self || last == o.self {
		return false
	}
	for peer := range o.probes {
		if o.leafs.Between(peer) == 0 && !o.yields(peer) {
			return false
		}
	}
	return true
}
