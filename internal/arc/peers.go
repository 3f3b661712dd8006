package arc

import (
	"slices"
	"time"

	"github.com/kringle/kringle/guid"
	"github.com/kringle/kringle/internal/wire"
)

const (
	// downAfter is how long a peer may leave probes unanswered.
	downAfter = 1500 * time.Millisecond
	// forgetAfter is how long a peer that shares no arc stays in mind.
	forgetAfter = 20 * time.Second
)

// peer is what the host believes about another peer. It steers placement and
// retries, and never decides what is true of a key.
type peer struct {
	id            guid.ID
	used, heardAt time.Duration
	heardOnce     bool

	probing              bool
	probeBegan, probedAt time.Duration // steady
	down                 bool
	downAt               time.Duration
	evicted              bool

	vitals   wire.Vitals
	vitalsAt time.Duration
	// clock is its wall clock when this peer's monotonic one was 0, or 0 if unknown.
	clock millis
	// behindSince is when its readings fell behind that, or 0.
	behindSince time.Duration
}

// setClock takes in a reading of the peer's clock. A late message makes a clock
// look slow, so a step back is believed only once it has lasted.
func (p *peer) setClock(wall int64, now time.Duration) {
	const jitter, lasting = 20, 3 * time.Second
	reading := millis(wall - now.Milliseconds())
	switch {
	case reading >= p.clock-jitter, p.behindSince != 0 && now-p.behindSince >= lasting:
		p.clock, p.behindSince = reading, 0
	case p.behindSince == 0:
		p.behindSince = now
	}
}

type peers struct {
	h    *Host
	byID map[guid.ID]*peer
	list []*peer
}

func (ps *peers) get(id guid.ID) *peer {
	p := ps.byID[id]
	if p == nil {
		p = &peer{id: id, used: ps.h.env.Now()}
		ps.byID[id], ps.list = p, append(ps.list, p)
	}
	return p
}

func (ps *peers) down(id guid.ID) bool {
	p := ps.byID[id]
	return p != nil && p.down
}

func (ps *peers) heardWithin(id guid.ID, d time.Duration) bool {
	p := ps.byID[id]
	return p != nil && p.heardOnce && ps.h.env.Now()-p.heardAt < d
}

// vitalsOf returns the last vitals of any peer, this one too.
func (ps *peers) vitalsOf(id guid.ID) wire.Vitals {
	h := ps.h
	if id == h.self {
		return wire.Vitals{Life: h.life, Stopping: h.departure.stopping, Leaving: h.departure.leaving, Full: h.disk != nil && h.disk.Full()}
	}
	if p := ps.byID[id]; p != nil {
		v := p.vitals
		v.Leaving = v.Leaving || p.evicted
		return v
	}
	return wire.Vitals{}
}

// ailing reports that a peer takes no more replicas.
func ailing(v wire.Vitals) bool { return v.Stopping || v.Leaving || v.Full }

func (ps *peers) heard(id guid.ID) {
	p := ps.byID[id]
	if p == nil || p.evicted {
		return
	}
	p.heardAt, p.heardOnce, p.probing = ps.h.env.Now(), true, false
	if p.down {
		p.down = false
		ps.h.peerChanged(p)
	}
}

func (ps *peers) markDown(p *peer) {
	if p.probing = false; !p.down {
		p.down, p.downAt = true, ps.h.env.Now()
		ps.h.peerChanged(p)
	}
}

func (ps *peers) tell(id guid.ID, ask bool) {
	v := ps.vitalsOf(ps.h.self)
	v.Ask = ask
	ps.h.env.Send(id, &v)
}

// probe asks for a peer's vitals, and takes silence for its being down.
func (ps *peers) probe(id guid.ID) {
	if id == ps.h.self {
		return
	}
	p, now := ps.get(id), ps.h.steady
	p.used = ps.h.env.Now()
	if !p.probing && !p.evicted && (!p.down || now-p.probedAt >= heartbeat) {
		p.probing, p.probeBegan, p.probedAt = !p.down, now, now
		ps.tell(id, true)
		ps.h.wake()
	}
}

func (ps *peers) receive(from guid.ID, m *wire.Vitals) {
	if ps.h.journal.stalled() || from == ps.h.self {
		return
	}
	if m.Ask {
		ps.tell(from, false)
	}
	if m.Life == 0 {
		return // a guest
	}
	p, v := ps.get(from), *m
	v.Ask = false
	news := v != p.vitals || ps.h.env.Now()-p.vitalsAt > vitalsKeep/2
	p.vitals, p.vitalsAt = v, ps.h.env.Now()
	if news {
		ps.h.each(func(r *replica) {
			if r.lead != nil {
				r.lead.reconsider()
			}
		})
	}
}

// announce tells everyone near this peer's vitals.
func (ps *peers) announce() {
	for _, id := range ps.h.ring.LeafSet() {
		ps.get(id)
	}
	for _, p := range ps.list {
		ps.tell(p.id, false)
	}
}

func (ps *peers) tick() {
	now := ps.h.steady
	for _, p := range ps.list {
		if !p.probing {
			continue
		}
		ps.h.wake()
		if now-p.probeBegan > downAfter+4*ps.h.ring.RTT(p.id) {
			ps.markDown(p)
		} else if now-p.probedAt >= 2*heartbeat {
			p.probedAt = now
			ps.tell(p.id, true)
		}
	}
}

// round probes the peers that the overlay does not vouch for, or that were unwell,
// and forgets those of no concern. That is one message a peer, however many arcs.
func (ps *peers) round() {
	h := ps.h
	// Bad news is repeated, because a leader that missed it or has restarted since
	// has no reason to ask. Those who know it ask until it ends.
	if ailing(ps.vitalsOf(h.self)) && h.disk != nil {
		ps.announce()
	}
	near := h.ring.LeafSet()
	var members []guid.ID
	for _, r := range h.replicas {
		r.others(func(m wire.Member) {
			if !slices.Contains(members, m.Peer) {
				members = append(members, m.Peer)
				ps.get(m.Peer)
			}
		})
	}
	ps.list = slices.DeleteFunc(ps.list, func(p *peer) bool {
		member, neighbour := slices.Contains(members, p.id), slices.Contains(near, p.id)
		unwell := p.down || ailing(p.vitals)
		switch {
		case p.evicted:
		case member && !neighbour || unwell && (member || neighbour):
			if p.probedAt = -heartbeat; !p.probing {
				ps.probe(p.id)
			}
		case !member && h.env.Now()-max(p.used, p.heardAt) > forgetAfter:
			delete(ps.byID, p.id)
			return true
		}
		return false
	})
}

// now returns the two middle readings of the voters' clocks, which are the same
// one if their number is odd. A TTL starts by the later and ends by the earlier,
// so one wrong clock cannot end it early.
func (r *replica) now() (earlier, later millis) {
	h := r.h
	readings := append(make([]millis, 0, 16), millis(h.env.Clock().UnixMilli()))
	elapsed := millis(h.env.Now().Milliseconds())
	r.others(func(m wire.Member) {
		if p := h.peers.byID[m.Peer]; p != nil && p.clock != 0 && m.Seat != wire.Learner {
			readings = append(readings, p.clock+elapsed)
		}
	})
	slices.Sort(readings)
	return readings[(len(readings)-1)/2], readings[len(readings)/2]
}
