package health

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/arc/timing"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// downAfter is how long a peer may leave probes unanswered, beyond its round trips.
	downAfter = 1500 * time.Millisecond
	// forgetAfter is how long a peer that shares no arc stays in mind.
	forgetAfter = 20 * time.Second
)

// Tell sends a peer this one's vitals.
func (m *Monitor) Tell(id guid.ID) { m.env.Send(id, new(m.owner.Vitals())) }

func (m *Monitor) ask(p *peer) {
	v := m.owner.Vitals()
	v.Ask = true
	p.probedAt = m.ticker.Now()
	m.env.Send(p.id, &v)
}

// Probe asks for a peer's vitals, and takes silence for its being down.
func (m *Monitor) Probe(id guid.ID) {
	if id == m.env.Self() {
		return
	}
	m.Track(id)
	p := m.byID[id]
	if !p.down || m.ticker.Now()-p.probedAt >= timing.Heartbeat {
		m.probe(p)
	}
}

func (m *Monitor) probe(p *peer) {
	if p.probing || p.evicted {
		return
	}
	p.probing, p.probeBegan = !p.down, m.ticker.Now()
	m.ask(p)
	m.ticker.Wake()
}

// Receive takes in another peer's vitals.
func (m *Monitor) Receive(from guid.ID, message *wire.Vitals) {
	if from == m.env.Self() {
		return
	}
	if message.Ask {
		m.Tell(from)
	}
	if message.Life == 0 {
		return // a guest
	}
	v := *message
	v.Ask = false
	p := m.get(from)
	news := v != p.vitals || m.env.Now()-p.vitalsAt > vitalsKeep/2
	p.vitals, p.vitalsAt = v, m.env.Now()
	if news {
		m.owner.VitalsChanged()
	}
}

// Announce tells everyone near this peer's vitals.
func (m *Monitor) Announce() {
	for _, id := range m.ring.LeafSet() {
		m.get(id)
	}
	for _, p := range m.list {
		m.Tell(p.id)
	}
}

// Tick repeats the probes under way, and ends those that have failed.
func (m *Monitor) Tick() {
	now := m.ticker.Now()
	for _, p := range m.list {
		if !p.probing {
			continue
		}
		m.ticker.Wake()
		switch {
		case now-p.probeBegan > downAfter+4*m.ring.RTT(p.id):
			m.MarkDown(p.id)
		case now-p.probedAt >= 2*timing.Heartbeat:
			m.ask(p)
		}
	}
}

// ailing reports vitals that may keep a peer from taking a replica.
func ailing(v wire.Vitals) bool { return v.Departing() || v.Full || v.Room != 0 }

// Round probes the peers that are unwell or that the overlay does not watch, and forgets
// those of no concern. Fellows are the peers that share an arc with this one. That is
// one message a peer, however many arcs they share.
func (m *Monitor) Round(fellows []guid.ID) {
	own := m.owner.Vitals()
	// Bad news is repeated, because a leader that missed it or has restarted since has no
	// reason to ask. Those who know it ask until it ends.
	if own.Life != 0 && ailing(own) {
		m.Announce()
	}
	for _, id := range fellows {
		m.get(id)
	}
	near := m.ring.LeafSet()
	m.learnZones(near, fellows)
	m.list = slices.DeleteFunc(m.list, func(p *peer) bool {
		fellow, neighbour := slices.Contains(fellows, p.id), slices.Contains(near, p.id)
		// A fellow whose level is unknown holds its arcs back, as an older release does.
		behind := p.vitals.Level < own.Level && (fellow || p.vitals.Life != 0)
		unwell := p.down || ailing(p.vitals) || behind
		switch {
		case p.evicted:
		case fellow && !neighbour, unwell && (fellow || neighbour):
			p.usedAt = m.env.Now()
			m.probe(p)
		case !fellow && m.env.Now()-max(p.usedAt, p.heardAt) > forgetAfter:
			delete(m.byID, p.id)
			return true
		}
		return false
	})
}
